#pragma once

#include <plenum/detail/device/kernels/context.cuh>
#include <plenum/detail/device/kernels/copy.cuh>
#include <plenum/detail/device/kernels/team.cuh>

namespace plenum::detail {

/// The blocks of a kernel as a `grid`. They wait for each other, so all must be resident at once.
class block_grid : block_team {
 public:
  __device__ explicit block_grid(const kernel_context& context) : block_team(context, blockIdx.x) {}

  using block_team::claim;
  using block_team::claimed;
  using block_team::load;
  using block_team::release;
  using block_team::report_length;
  using block_team::report_misuse;
  using block_team::store;

  // NOLINTBEGIN(bugprone-derived-method-shadowing-base-method)
  __device__ static unsigned thread() { return blockIdx.x * blockDim.x + threadIdx.x; }
  __device__ static unsigned threads() { return gridDim.x * blockDim.x; }

  /// A block that has failed does not arrive. The others then see the abort flag.
  __device__ bool sync(bool ok) const {
    if (!all(ok)) return false;
    return gridDim.x == 1 || all(threadIdx.x != 0 || await_blocks());
  }

  /// The same for a block that is done, and so need not wait for the others.
  __device__ void leave() const {
    block_team::sync();
    if (gridDim.x != 1 && threadIdx.x == 0) arrive();
  }

  /// The proxy thread knows which rank is late, so this names none.
  template <class Poll>
  __device__ bool wait(Poll& poll) const {
    auto for_itself = [&] { return poll() == nobody ? nobody : context().island.rank; };
    return block_team::wait<false>(for_itself);
  }
  // NOLINTEND(bugprone-derived-method-shadowing-base-method)

  __device__ static void copy(const single_copy& job) { device_move(job, blockIdx.x, gridDim.x); }

 private:
  static constexpr packet top_bit = packet{1} << 63;

  /// The blocks' terms add up to the top bit, which therefore flips when the last has arrived. The
  /// GPU's scope is enough here: a later release at system scope covers what this has acquired.
  __device__ packet arrive() const {
    return fetch_add(context().grid_barrier, blockIdx.x == 0 ? top_bit - (gridDim.x - 1) : 1);
  }

  __device__ bool await_blocks() const {
    const packet before = arrive();
    auto poll = [&] {
      return ((load<true>(context().grid_barrier) ^ before) & top_bit) == 0 ? 0 : nobody;
    };
    return wait(poll);
  }
};

}  // namespace plenum::detail
