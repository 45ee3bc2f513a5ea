#pragma once

#include <plenum/detail/bootstrap/rendezvous.hpp>
#include <plenum/detail/call/call.hpp>
#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/enqueue/batch.hpp>
#include <plenum/detail/host/entry_points.hpp>
#include <plenum/detail/net/algorithms/select.hpp>
#include <plenum/op/reduction.hpp>

#include <cstddef>

namespace plenum::detail {

/// The all-gather that the library itself uses to set up splits, channels and plans.
inline constexpr collective set_up_collective{.name = "all_gather",
                                              .pattern = {.splits_output = true},
                                              .between_islands = all_gather_between_islands};

/// A `rendezvous` over an existing host communicator.
class host_rendezvous final : public rendezvous {
 public:
  explicit host_rendezvous(rank_state& host) : rendezvous(host.rank(), host.size()), host_(host) {}

 private:
  void all_gather_bytes(const void* mine, std::size_t bytes, void* all) override {
    call call;
    call.signature = {.count = bytes, .element_bytes = 1, .element = element_code::byte};
    call.set_collective<set_up_collective>();
    call.buffers = {static_cast<const std::byte*>(mine), static_cast<std::byte*>(all)};
    call.input_bytes = call.used_input_bytes = bytes;
    call.output_bytes = bytes * static_cast<std::size_t>(size());
    const byte_copy copy;
    call.reduction = &copy;
    entry_points<host_space>::bind<island_work::table, byte_copy>(call);
    const issued_call issued{&host_, &call};
    run_batch({&issued, 1});
  }

  rank_state& host_;
};

}  // namespace plenum::detail
