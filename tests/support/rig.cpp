#include "support/rig.hpp"

#include <unistd.h>

#include <new>

namespace rig {

const std::vector<way>& ways() {
  static const std::vector<way> all{{"threads", {.timeout = std::chrono::seconds(60)}}};
  return all;
}

member::member(communicator joined) : comm(std::move(joined)) {}

plenum::stats member::barrier() { return plenum::barrier(comm); }

void member::finish() const {}

std::shared_ptr<std::byte> allocate(const member& /*owner*/, std::size_t size) {
  constexpr std::align_val_t alignment{256};
  return {static_cast<std::byte*>(operator new(size, alignment)),
          [](std::byte* block) { operator delete(block, alignment); }};
}

void transfer(void* to, const void* from, std::size_t size) {
  if (size != 0) std::memcpy(to, from, size);
}

bool can_use_pageable_memory() { return true; }

bool has_room(std::size_t size) {
  return size < static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)) / 2;
}

}  // namespace rig
