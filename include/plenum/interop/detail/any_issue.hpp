#pragma once

#include <plenum/collective/barrier.hpp>
#include <plenum/collective/send_recv.hpp>
#include <plenum/communicator/communicator.hpp>
#include <plenum/core/error.hpp>
#include <plenum/detail/call/call.hpp>
#include <plenum/detail/call/extents.hpp>
#include <plenum/detail/enqueue/arguments.hpp>
#include <plenum/detail/enqueue/submit.hpp>
#include <plenum/detail/enqueue/validate.hpp>
#include <plenum/interop/any_call.hpp>
#include <plenum/interop/detail/any_reduction.hpp>

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>

namespace plenum::detail {

/// The number of elements that a buffer must have, or `SIZE_MAX` on overflow.
inline std::size_t extent_of(const any_buffer& buffer, int blocks,
                             std::span<const std::size_t> starts) {
  std::size_t most = 0;
  if (buffer.counts == nullptr) {
    return __builtin_mul_overflow(buffer.count, blocks, &most) ? SIZE_MAX : most;
  }
  std::size_t end = 0;
  for (std::size_t rank = 0; const std::size_t count : buffer.counts->get()) {
    const std::size_t start = rank < starts.size() ? starts[rank++] : end;
    if (__builtin_add_overflow(start, count, &end)) return SIZE_MAX;
    if (count != 0) most = std::max(most, end);
  }
  return most;
}

/// Turns an `any_call` into a `call` and submits it, as `make_call` does for typed arguments.
template <class Space, class... Transports>
class any_issue {
 public:
  any_issue(communicator<Space, Transports...>& comm, const any_call& args)
      : rank_(access::handle(comm)),
        state_(*rank_.state()),
        args_(args),
        element_(any_element::of(args.type)) {}

  /// Builds and checks a collective, ready for `submit`.
  call collective(any_reduction& reduction) const {
    const any_buffer in = args_.input.value_or(any_buffer());
    const any_buffer out = args_.output.value_or(any_buffer());
    call made = common_part();
    signature& what = made.signature;
    what.irregular = in.counts != nullptr || out.counts != nullptr;
    what.reproducible = args_.options.reproducible && what.pattern().folds;
    what.root = what.pattern().has_root() ? args_.root : 0;
    made.buffers = {static_cast<const std::byte*>(in.data),
                    static_cast<std::byte*>(const_cast<void*>(out.data))};
    reduction.bind<Space, Transports...>(made, args_);

    call_shape shape{.root = args_.root, .alignment = element_.alignment};
    if (in.counts != nullptr) shape.send_counts = in.counts->get();
    if (out.counts != nullptr) shape.receive_counts = out.counts->get();
    if (what.irregular && args_.options.offsets) shape.offsets = &*args_.options.offsets;
    const block_starts starts = block_starts::of(what, shape.offsets, rank_.size());
    const call_extents flow(what, rank_.size(), 0);
    if (flow.has_input(rank_.rank())) {
      shape.input = extent_of(in, flow.input_blocks(), starts.input);
    }
    if (flow.has_output(rank_.rank())) {
      shape.output = extent_of(out, flow.output_blocks(), starts.output);
    }
    what.irregular ? validate_v(made, shape, state_)
                   : validate_regular(made, shape, rank_.rank(), rank_.size());
    return made;
  }

  stats run() const {
    if (args_.collective.work == island_work::message) return run_messages();
    any_reduction reduction;
    call made[] = {collective(reduction)};
    return submit<false>(rank_, made, reduction);
  }

 private:
  call common_part() const {
    call made;
    made.site = args_.stream.site;
    made.accepts_overlap = args_.accepts_overlap;
    made.collective = &args_.collective;
    made.signature.collective = args_.collective.id();
    made.signature.algorithm = args_.options.algorithm;
    element_.sign(made.signature);
    if constexpr (std::same_as<Space, device_space>) {
      const int blocks = args_.options.max_blocks;
      if (blocks < 0) {
        throw_invalid_argument("max_blocks is ", blocks, "; pass a positive limit, or 0 for none");
      }
      made.stream = args_.stream.handle;
      made.signature.max_blocks = limit_blocks(blocks, rank_.max_blocks());
    }
    return made;
  }

  call message(const any_buffer& buffer, bool sends) const {
    call made = common_part();
    made.signature.root = args_.options.tag;
    made.signature.count = buffer.count;
    entry_points<Space>::template bind<island_work::message, byte_copy>(made);
    validate_message(made, buffer.data, element_.alignment, buffer.peer, sends, rank_.size());
    return made;
  }

  stats run_messages() const {
    if (args_.input && args_.output) {
      call both[] = {message(*args_.input, true), message(*args_.output, false)};
      check_apart(both[0], both[1]);
      return submit<false>(rank_, both, byte_copy{});
    }
    call one[] = {args_.input ? message(*args_.input, true)
                              : message(args_.output.value_or(any_buffer()), false)};
    return submit<false>(rank_, one, byte_copy{});
  }

  const rank_handle& rank_;
  rank_state& state_;
  const any_call& args_;
  any_element element_;
};

template <class Comm>
stats run_instantiated(Comm& comm, const any_call& args) {
  if (args.collective.work != island_work::none) return any_issue(comm, args).run();
  if constexpr (std::same_as<typename Comm::space_type, device_space>) {
    return barrier(comm, args.stream.handle, args.stream.site);
  } else {
    return barrier(comm, args.stream.site);
  }
}

}  // namespace plenum::detail
