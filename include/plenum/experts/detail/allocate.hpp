#pragma once

#include <plenum/channel/detail/window.hpp>
#include <plenum/detail/comm/rank.hpp>
#include <plenum/experts/detail/memory.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

namespace plenum::detail {

/// Points `view` into the private memory at `start`, and returns how many bytes that must have.
inline std::size_t carve(expert_view& view, std::uintptr_t start) {
  const expert_shape& shape = view.shape;
  std::size_t bytes = 0;
  const auto take = [&]<class T>(T*& part, std::size_t count) {
    part = reinterpret_cast<T*>(start + bytes);  // NOLINT(performance-no-int-to-ptr)
    bytes += round_up(count * sizeof(T), 2 * expert_shape::alignment);
  };
  take(view.rows, shape.max_rows * shape.hidden * shape.packed_bytes);
  take(view.scales, shape.max_rows * shape.row_scales);
  take(view.counts, shape.local_experts);
  take(view.starts, shape.local_experts + 1);
  take(view.totals, 1);
  take(view.routes, shape.most_choices());
  take(view.rows_sent, shape.experts);
  take(view.batches, shape.ranks);
  take(view.first_rows, shape.experts + 1);
  take(view.origins, shape.max_rows);
  for (expert_view::lengths* const each : {&view.of_dispatch, &view.of_combine}) {
    take(each->sent, shape.ranks);
    take(each->received, shape.ranks);
  }
  take(view.outbox, view.outbox_bytes);
  take(view.inbox, view.inbox_bytes);
  return bytes;
}

template <class Space>
std::shared_ptr<const expert_memory> allocate_expert_memory(const rank_handle& rank,
                                                            const rank_handle& host_side,
                                                            const expert_shape& shape,
                                                            const signature& subject) {
  const auto near = static_cast<std::size_t>(rank.island_size());
  const std::size_t far = shape.ranks - near;
  const std::size_t full_batch = shape.batch_bytes(shape.max_tokens);
  const std::size_t all_results = shape.most_choices() * shape.row_bytes;

  expert_view view{shape, rank.rank(), far != 0};
  view.half_bytes = std::max(near * full_batch, all_results);
  if (far != 0) {
    view.outbox_bytes = std::max(far * shape.header_bytes + std::min(far, shape.top_k) * full_batch,
                                 shape.max_rows * shape.row_bytes);
    view.inbox_bytes = std::max(far * full_batch, all_results);
  }
  region own;
  try {
    own = rank.state()->local().allocate_private(carve(view, 0));
  } catch (const error& cause) {
    rank.fail(cause);  // or the peers would wait for this rank
  }
  carve(view, address_of(own.memory.get()));
  const auto window = make_window<Space>(
      rank, host_side, {.subject = subject, .data_bytes = 2 * view.half_bytes, .has_proxy = false});
  view.peers = window->view().peers;
  const auto digest = static_cast<std::uint32_t>(subject.root) + window->number();
  return kept_from_children(std::make_shared<const expert_memory>(
      expert_memory{view, static_cast<std::int32_t>(digest), rank, window, std::move(own)}));
}

}  // namespace plenum::detail
