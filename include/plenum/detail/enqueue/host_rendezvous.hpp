#pragma once

#include <plenum/detail/bootstrap/rendezvous.hpp>
#include <plenum/detail/call/call.hpp>
#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/enqueue/batch.hpp>
#include <plenum/detail/init/in_process.hpp>
#include <plenum/op/reduction.hpp>

#include <cstddef>

namespace plenum::detail {

/// Lets all ranks of a communicator set something up, through calls of its host side.
class host_rendezvous final : public rendezvous {
 public:
  explicit host_rendezvous(rank_state& host) : rendezvous(host.rank(), host.size()), host_(host) {}

 private:
  void all_gather_bytes(const void* mine, std::size_t bytes, void* all) override {
    call request;
    request.signature = {.count = bytes,
                         .element_bytes = 1,
                         .collective = collective_code::all_gather,
                         .element = element_code::byte};
    request.buffers = {static_cast<const std::byte*>(mine), static_cast<std::byte*>(all)};
    request.input_bytes = request.used_input_bytes = bytes;
    request.output_bytes = bytes * static_cast<std::size_t>(size());
    const byte_copy copy;
    request.reduction = &copy;
    request.program = backend<host_space>::table_program<byte_copy>();
    const issued_call issued{&host_, &request};
    run_batch({&issued, 1});
  }

  rank_state& host_;
};

}  // namespace plenum::detail
