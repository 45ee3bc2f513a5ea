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

/// The all-gather by which the library sets things up.
inline constexpr collective set_up_collective{.name = "all_gather",
                                              .pattern = {.splits_output = true},
                                              .between_islands = all_gather_between_islands};

/// Lets all ranks of a communicator set something up, through calls of its host side.
class host_rendezvous final : public rendezvous {
 public:
  explicit host_rendezvous(rank_state& host) : rendezvous(host.rank(), host.size()), host_(host) {}

 private:
  void all_gather_bytes(const void* mine, std::size_t bytes, void* all) override {
    call request;
    request.signature = {.count = bytes,
                         .element_bytes = 1,

                         .element = element_code::byte};
    request.set_collective<set_up_collective>();
    request.buffers = {static_cast<const std::byte*>(mine), static_cast<std::byte*>(all)};
    request.input_bytes = request.used_input_bytes = bytes;
    request.output_bytes = bytes * static_cast<std::size_t>(size());
    const byte_copy copy;
    request.reduction = &copy;
    entry_points<host_space>::bind<island_work::table, byte_copy>(request);
    const issued_call issued{&host_, &request};
    run_batch({&issued, 1});
  }

  rank_state& host_;
};

}  // namespace plenum::detail
