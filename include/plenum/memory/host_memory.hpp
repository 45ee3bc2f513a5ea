#pragma once

#include <plenum/core/error.hpp>
#include <plenum/memory/region.hpp>

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <memory>
#include <string_view>

namespace plenum::detail {

/// Takes ownership of the descriptor that a system call returned. Throws if the call failed.
inline std::shared_ptr<const int> own_descriptor(int descriptor, std::string_view doing) {
  if (descriptor < 0) throw_no_descriptor(doing);
  return {new int(descriptor), [](const int* owned) {
            close(*owned);
            delete owned;
          }};
}

/// Maps a file. With a `descriptor` of -1, maps zeroed pages that cost nothing until touched.
inline region map_pages(int descriptor, std::size_t size) {
  void* const pages =
      mmap(nullptr, size, PROT_READ | PROT_WRITE,
           descriptor < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, descriptor, 0);
  if (pages == MAP_FAILED) throw_errno("cannot allocate ", size, " bytes of host memory");
  // A child of `fork` that outlives the job must not keep the job's memory allocated.
  if (descriptor >= 0) madvise(pages, size, MADV_DONTFORK);
  return adopt(pages, size, [](void* start, std::size_t length) { munmap(start, length); });
}

/// Who may map the memory: only this process, or any process of this host.
enum class sharing_scope { process, host };

/// Zeroed host memory.
inline region allocate_host(std::size_t size, sharing_scope users) {
  if (size == 0) return {};
  if (users == sharing_scope::process) return map_pages(-1, size);

  const auto file =
      own_descriptor(memfd_create("plenum", MFD_CLOEXEC | MFD_ALLOW_SEALING), "make shared memory");
  // Seal the size: if the file shrank, processes that map it would get SIGBUS.
  if (ftruncate(*file, static_cast<off_t>(size)) != 0 ||
      fcntl(*file, F_ADD_SEALS, F_SEAL_SHRINK) != 0) {
    throw_errno("cannot allocate ", size, " bytes of shared memory");
  }
  region whole = map_pages(*file, size);
  whole.descriptor = file;
  return whole;
}

}  // namespace plenum::detail
