#include "support/bare_island.hpp"
#include "support/gpu.cuh"

#include <plenum/detail/comm/access.hpp>
#include <plenum/detail/device/registrations.cuh>
#include <plenum/detail/init/join.cuh>
#include <plenum/memory/virtual_memory.cuh>
#include <plenum/plenum.cuh>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <random>
#include <string>
#include <thread>
#include <vector>

namespace registrations_tests {

namespace detail = plenum::detail;
using detail::device_registrations;
using detail::mebibyte;
using rig::cuda;
using rig::expect;
using namespace std::chrono_literals;

namespace {

using communicator = plenum::device_communicator;
using memory = std::shared_ptr<std::byte>;

constexpr int poison = 0x5a5a5a5a;
constexpr std::size_t piece_bytes = 2 * mebibyte;

memory plain(std::size_t bytes) {
  void* start = nullptr;
  cuda(cudaMalloc(&start, bytes));
  return {static_cast<std::byte*>(start), cudaFree};
}

/// An address range with an allocation for each 2 MiB, like an expandable segment of PyTorch's.
memory pieces(std::size_t bytes, CUmemAllocationHandleType sharing) {
  int device = 0;
  cuda(cudaGetDevice(&device));
  CUmemAllocationProp kind{};
  kind.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  kind.requestedHandleTypes = sharing;
  kind.location = detail::gpu_location(device);
  const auto range = std::make_shared<detail::vmm_range>(detail::round_up(bytes, piece_bytes));
  while (!range->is_full()) {
    detail::vmm_allocation next;
    detail::check_driver(detail::vmm_driver::get().create(&next.handle, piece_bytes, &kind, 0),
                         "serve a test");
    range->append(next, piece_bytes);
  }
  detail::check_driver(range->admit(device), "serve a test");
  return {range, range->start()};
}

/// The kinds of memory that can be registered: 0, 1 and 2.
memory of_kind(int kind, std::size_t bytes) {
  if (kind == 0) return plain(bytes);
  if (kind == 1) return pieces(bytes, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
  int device = 0;
  cuda(cudaGetDevice(&device));
  return detail::allocate_virtual(device, bytes).memory;
}

std::vector<int> values_of(int rank, int turn, std::size_t count) {
  std::mt19937 random(rig::seed() + static_cast<unsigned>(100 * turn + rank));
  std::vector<int> values(count);
  for (int& value : values) value = static_cast<int>(random() % 1'000'000);
  return values;
}

void write(void* to, const std::vector<int>& values) {
  rig::transfer(to, values.data(), values.size() * sizeof(int));
}

std::vector<int> read(const void* from, std::size_t count) {
  std::vector<int> values(count, poison);
  rig::transfer(values.data(), from, count * sizeof(int));
  return values;
}

__global__ void copy(int* to, const int* from, std::size_t count) {
  for (std::size_t i = threadIdx.x; i < count; i += blockDim.x) to[i] = from[i];
}

bool soon(const std::function<bool()>& happened) {
  return detail::poll_until(detail::after(20s), happened);
}

bool on_bare_island(const std::vector<int>& processes,
                    const std::function<void(device_registrations&, detail::rendezvous&)>& body) {
  return rig::all_succeeded(rig::run_bare_island<plenum::device_space>(
      processes, detail::make_device_island,
      [&](const rig::island_pointer& members, detail::rendezvous& world, rig::common& /*shared*/) {
        device_registrations mine(members, world, true, [] {});
        body(mine, world);
      }));
}

bool on_job(const std::string& places, const std::function<void(communicator&)>& body) {
  return rig::all_succeeded(
      rig::run_job<communicator>(places, rig::job_options(),
                                 [&](communicator& comm, rig::common& /*shared*/) { body(comm); }));
}

constexpr std::size_t count = 1'300'001;  // three pieces
constexpr std::size_t bytes = count * sizeof(int);

auto ints(const memory& start) {
  return plenum::device_span(reinterpret_cast<int*>(start.get()), count);
}

void check_sum(communicator& comm, const memory& in, const memory& out, int turn) {
  std::vector<int> sum(count);
  for (int rank = 0; rank < comm.size(); ++rank) {
    for (std::size_t i = 0; const int term : values_of(rank, turn, count)) sum[i++] += term;
  }
  write(out.get(), std::vector(count, poison));  // first, since it may be the input too
  write(in.get(), values_of(comm.rank(), turn, count));
  const std::shared_ptr<CUstream_st> stream = detail::make_stream();
  plenum::all_reduce(comm, ints(in), ints(out), stream);
  comm.synchronize(stream);
  expect(read(out.get(), count) == sum, "the right sum");
}

}  // namespace

TEST_CASE("a kernel reaches each kind of registered memory at its own process's address") {
  const auto body = [](device_registrations& mine, detail::rendezvous& world) {
    const int me = world.rank();
    const int left = (me + world.size() - 1) % world.size();
    for (int turn = 0; turn < 3; ++turn) {
      // The range starts inside one allocation, and for pieces ends inside another.
      const memory whole = of_kind((me + turn) % 3, bytes + 3 * mebibyte);
      std::byte* const start = whole.get() + 3 * mebibyte;
      write(start, values_of(me, turn, count));
      const memory held = mine.add(start - 4, bytes + 4);
      expect(soon([&] { return mine.handle_of(start, bytes) != 0; }), "a handle");
      expect(mine.handle_of(start, bytes + 1) == 0, "no handle beyond the end");

      const std::uint64_t theirs = world.all_gather(mine.handle_of(start, bytes))[left];
      const memory got = plain(bytes);
      write(got.get(), std::vector(count, poison));
      copy<<<1, 1024>>>(ints(got).data(),
                        reinterpret_cast<const int*>(mine.address_of(left, theirs, me)), count);
      cuda(cudaDeviceSynchronize());
      expect(read(got.get(), count) == values_of(left, turn, count), "the peer's values");
      world.barrier();
    }
  };
  CHECK(on_bare_island({0, 1, 2}, body));
}

TEST_CASE("memory that CUDA cannot share is not registered") {
  CHECK(on_bare_island({0, 1}, [](device_registrations& mine, detail::rendezvous& /*world*/) {
    void* start = nullptr;
    cuda(cudaMallocManaged(&start, bytes));
    const memory managed(static_cast<std::byte*>(start), cudaFree);
    cuda(cudaMallocAsync(&start, bytes, cudaStreamPerThread));
    const memory pooled(static_cast<std::byte*>(start), cudaFree);
    cuda(cudaMallocHost(&start, bytes));
    const memory pinned(static_cast<std::byte*>(start), cudaFreeHost);
    for (const memory& x : {managed, pooled, pinned, pieces(bytes, CU_MEM_HANDLE_TYPE_NONE)}) {
      expect(mine.add(x.get(), bytes) == nullptr, "no registration");
    }
    expect(mine.add(plain(piece_bytes).get(), bytes) == nullptr, "none beyond an allocation");
    cuda(cudaGetLastError());
  }));
}

TEST_CASE("memory is given back while the peers make no call") {
  CHECK(on_bare_island({0, 1, 2}, [](device_registrations& mine, detail::rendezvous& world) {
    constexpr std::size_t large = 256 * mebibyte;
    world.barrier();
    const std::size_t at_first = rig::free_gpu_bytes();
    for (int kind = 0; kind < 4 && world.rank() == 1; ++kind) {
      memory x = kind < 3 ? of_kind(kind, large) : mine.allocate(large).memory;
      memory held = kind < 3 ? mine.add(x.get(), large) : nullptr;
      expect(soon([&] { return mine.handle_of(x.get(), large) != 0; }), "a handle");
      held = nullptr;
      x = nullptr;
      const auto is_back = [&] {
        mine.allocate(0);  // which frees what has been deferred
        return rig::free_gpu_bytes() + large / 4 > at_first;
      };
      expect(soon(is_back), "the memory is free again");
    }
    world.barrier();
  }));
}

TEST_CASE("ranks register different things, in different orders, or nothing") {
  const std::string places = GENERATE("a0 a1 a2", "a0 a0 a1");
  CAPTURE(places);
  CHECK(on_job(places, [](communicator& comm) {
    const int me = comm.rank();
    const memory in = of_kind(me % 3, bytes);
    const memory out = of_kind((me + 1) % 3, bytes);
    const memory other = plain(bytes);
    std::vector<plenum::registration> held;
    const auto add = [&](const memory& x) { held.push_back(comm.register_memory(ints(x))); };

    if (me == 1) {
      add(out);
      add(in);
    }
    check_sum(comm, in, out, 0);
    if (me == 2) add(other);
    if (me != 1) {
      add(in);
      add(out);
    }
    check_sum(comm, in, out, 1);
    check_sum(comm, in, me == 0 ? other : out, 2);
    if (me == 2) held.clear();
    check_sum(comm, in, out, 3);
  }));
}

TEST_CASE("between hosts, an island reads each registered input in place") {
  CHECK(on_job("a0 a1 b2 b3", [](communicator& comm) {
    const int me = comm.rank();
    constexpr std::size_t block = count / 4;
    const memory in = of_kind(me % 3, bytes);
    const memory out = plain(bytes);
    const auto part = [](const memory& x, std::size_t blocks) {
      return plenum::device_span(ints(x).data(), blocks * block);
    };
    const std::shared_ptr<CUstream_st> stream = detail::make_stream();
    detail::gpu_context& gpu = detail::access::state(comm)->gpu();
    std::byte* const staging = gpu.workspace().scratch(me % 2).data();
    const std::vector<int> untouched(block, poison);

    std::vector<plenum::registration> held;
    for (int turn = 0; turn < 3; ++turn) {
      if (turn == 1 + me / 3) held.push_back(comm.register_memory(ints(in)));
      expect(soon([&] { return held.empty() || gpu.registrations().handle_of(in.get(), 1) != 0; }),
             "the peer's mapping");
      write(staging, untouched);
      check_sum(comm, in, out, turn);
      check_sum(comm, in, in, turn);

      std::vector<int> sum(block);
      std::vector<int> for_me;
      for (int rank = 0; rank < comm.size(); ++rank) {
        const std::vector<int> theirs = values_of(rank, turn, count);
        for (std::size_t i = 0; i < block; ++i) {
          sum[i] += for_me.emplace_back(theirs[static_cast<std::size_t>(me) * block + i]);
        }
      }
      write(in.get(), values_of(me, turn, count));
      write(out.get(), std::vector(count, poison));
      plenum::reduce_scatter(comm, part(in, 4), part(out, 1), stream);
      comm.synchronize(stream);
      expect(read(out.get(), block) == sum, "the right block of the sum");
      plenum::all_to_all(comm, part(in, 4), part(out, 4), stream);
      comm.synchronize(stream);
      expect(read(out.get(), 4 * block) == for_me, "the right blocks");
      expect((read(staging, block) == untouched) == !held.empty(), "staging only if unregistered");
    }
  }));
}

TEST_CASE("a loop registers, reduces and deregisters with one rank ahead") {
  const int kind = GENERATE(0, 1);
  CAPTURE(kind);
  CHECK(on_job("a0 a1", [kind](communicator& comm) {
    comm.set_timeout(5s);
    for (int turn = 0; turn < 9; ++turn) {
      const auto lag = [&](int place) {
        if (comm.rank() == 1 && turn % 3 == place) std::this_thread::sleep_for(300ms);
      };
      const memory in = of_kind(kind, bytes);
      const memory out = of_kind(kind, bytes);
      lag(0);
      const plenum::registration first = comm.register_memory(ints(in));
      const plenum::registration second = comm.register_memory(ints(out));
      lag(1);
      check_sum(comm, in, out, turn);
      lag(2);
    }
    expect(!comm.status(), "no failure");
  }));
}

TEST_CASE("a rank creates a buffer alone, which outlives the communicator") {
  CHECK(on_job("a0 a1", [](communicator& comm) {
    using buffer = plenum::buffer<std::byte, plenum::device_space>;
    const auto own = std::make_shared<buffer>(comm.rank() == 0 ? buffer(comm, bytes) : buffer());
    const memory out = own->empty() ? plain(bytes) : memory(own, own->data());
    expect(own->empty() || read(out.get(), count) == std::vector(count, 0), "zeros");
    const plenum::registration held = comm.register_memory(ints(out));
    check_sum(comm, plain(bytes), out, 0);
    const std::vector<int> sum = read(out.get(), count);
    comm = communicator();
    expect(read(out.get(), count) == sum, "the same values");
  }));
}

}  // namespace registrations_tests
