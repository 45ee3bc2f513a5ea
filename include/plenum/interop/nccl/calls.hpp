#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/call/signature.hpp>
#include <plenum/detail/enqueue/submit.hpp>
#include <plenum/detail/util/readable.hpp>
#include <plenum/interop/any_call.hpp>
#include <plenum/interop/detail/any_issue.hpp>
#include <plenum/interop/nccl/comm_state.hpp>
#include <plenum/interop/nccl/group.hpp>
#include <plenum/interop/nccl/scaling.hpp>

#include <atomic>
#include <climits>
#include <cstddef>
#include <cstring>
#include <iterator>
#include <optional>
#include <utility>

namespace plenum::detail::nccl {

/// Reads an enumeration as an `int`, because a C caller may pass any value.
template <class Enum>
int number_of(const Enum& value) noexcept {
  return load_as<int>(&value);
}

inline data_type type_of(const ncclDataType_t& type) {
  using enum data_type;
  constexpr data_type types[] = {int8,    uint8,   int32,   uint32,   int64,    uint64,
                                 float16, float32, float64, bfloat16, fp8_e4m3, fp8_e5m2};
  const int number = number_of(type);
  if (number < 0 || number >= std::ssize(types)) {
    throw_invalid_argument(number, " is no ncclDataType_t; they are 0 to ", std::size(types) - 1);
  }
  return types[number];
}

/// The arguments of an NCCL collective or message.
struct passed_call {
  const detail::collective& collective;
  const void* in;
  void* out;
  std::size_t count;
  const ncclDataType_t& type;
  ncclComm_t comm;
  cudaStream_t stream;
  ncclRedOp_t op = ncclSum;
  int root_or_peer = 0;
  bool sends = false;
};

inline void log_call(const passed_call& passed, int rank) {
  if (!log::get().shows(log::level::trace)) return;
  signature named;
  any_element::of(type_of(passed.type)).sign(named);
  log::get().write(log::level::trace, concat("rank ", rank, ": ", passed.collective.name, " of ",
                                             passed.count, " x ", name_element(named)));
}

inline void issue_reduction(const comm_state::call_guard& guard, communicator& comm, any_call args,
                            int op) {
  using space = communicator::space_type;
  using enum reduce_op;
  constexpr reduce_op operations[] = {sum, product, maximum, minimum, mean};
  const bool is_built_in = op >= 0 && op < ncclNumOps;
  const std::optional<factor> scale = is_built_in ? std::nullopt : guard->factors.find(op);
  if (!is_built_in && !scale) {
    throw_invalid_argument("operation ", op,
                           " is neither built in nor a live one of this communicator's");
  }
  if (scale && type_of(scale->type) != args.type) {
    throw_invalid_argument("operation ", op,
                           " was created for another type; create one for this call's");
  }
  const bool divides = op == ncclAvg && args.type <= data_type::uint64;
  if (is_built_in && !divides) args.op = operations[op];

  any_reduction reduction;
  call made[] = {any_issue(comm, args).collective(reduction)};
  if (made->signature.count == 0) return;
  const rank_handle& rank = access::handle(comm);
  if (divides) postdivide<space>(*made, reduction, rank, args.type);
  if (scale) {
    premultiply<space>(*made, reduction, rank, args.type, scale->on_device, scale->value);
  }
  submit<false>(rank, made, reduction);
}

/// Issues a call that only moves data. It counts in bytes, since NCCL lets ranks pass different
/// types. An empty collective returns without waiting for any peer.
inline void issue_copy(communicator& comm, any_call args) {
  const std::size_t size = any_element::of(std::exchange(args.type, data_type::byte)).bytes;
  bool is_empty = true;
  for (std::optional<any_buffer>* const side : {&args.input, &args.output}) {
    if (!side->has_value()) continue;
    (*side)->count = extent_of(**side, static_cast<int>(size), {});
    is_empty = (*side)->count == 0;
  }
  if (!is_empty || args.collective.work == island_work::message) any_issue(comm, args).run();
}

inline ncclResult_t issue(const passed_call& passed,
                          const ncclCollConfig_t* config = nullptr) noexcept {
  return group::attempt([&] {
    comm_state::call_guard guard(comm_state::of(passed.comm));
    communicator& comm = guard.ready();
    log_call(passed, comm.rank());
    const auto chosen = call_configuration::of(config, guard->config);
    // The event must fire while the call may still wait for its peers, so record it first.
    if (chosen.launch_event != nullptr) record_event(chosen.launch_event, passed.stream);
    const call_options options{.max_blocks = chosen.max_blocks};
    any_call args{.collective = passed.collective,
                  .input = any_buffer{passed.in, passed.count, nullptr, passed.root_or_peer},
                  .output = any_buffer{passed.out, passed.count, nullptr, passed.root_or_peer},
                  .type = type_of(passed.type),
                  .stream = {passed.stream, {}},
                  .options = options,
                  .root = passed.root_or_peer,
                  .accepts_overlap = true};
    if (passed.collective.work == island_work::message) {
      (passed.sends ? args.output : args.input).reset();
      check_rank("peer", passed.root_or_peer, comm.size());  // NCCL has no `no_peer`
    }
    passed.collective.pattern.folds ? issue_reduction(guard, comm, args, number_of(passed.op))
                                    : issue_copy(comm, args);
    group::hold(std::move(guard));
  });
}

inline ncclRedOp_t create_factor(comm_state& owner, const void* where, const ncclDataType_t& type,
                                 int residence) {
  const std::size_t size = any_element::of(type_of(type)).bytes;
  if (where == nullptr) throw_invalid_argument("the pointer to the factor is null");
  factor made{type};
  if (residence == ncclScalarHostImmediate) {
    require_readable(where, size, "factor", "pass ncclScalarDevice for one on the GPU");
    std::memcpy(made.value, where, size);
  } else if (residence == ncclScalarDevice) {
    made.on_device = where;
  } else {
    throw_invalid_argument(residence, " is no ncclScalarResidence_t; they are 0 and 1");
  }
  // Numbers are unique in the process, so that another communicator rejects this operation.
  static std::atomic<unsigned> factors_made = 0;
  const int number = ncclNumOps + static_cast<int>(factors_made++ % (INT_MAX - ncclNumOps));
  owner.factors.add(number, made);
  return static_cast<ncclRedOp_t>(number);
}

inline void destroy_factor(ncclComm_t comm, int op) {
  if (!comm_state::of(comm)->factors.take(op)) {
    throw_invalid_argument("operation ", op,
                           " is no live one that was created on this communicator");
  }
}

}  // namespace plenum::detail::nccl
