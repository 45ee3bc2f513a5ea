#pragma once

#include <plenum/detail/call/call.hpp>
#include <plenum/detail/host/message.hpp>
#include <plenum/detail/trace/timeline.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/range_index.hpp>
#include <plenum/detail/util/spare_nodes.hpp>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <list>
#include <span>

namespace plenum::detail {

/// The host messages of a rank that have started and not ended.
class pending_messages {
 public:
  explicit pending_messages(timeline* trace) : trace_(trace) {}

  bool is_empty() const noexcept { return all_.empty(); }

  void add(host_message& started) {
    started.place = nodes_.push_back(all_, &started);
    started.began = trace_ == nullptr ? 0 : timeline::now();
    ++unindexed_;
  }

  void finish(host_message& ended) noexcept {
    if (trace_ != nullptr && ended.result.steps != 0) {
      trace_->end(ended.call->sends ? activity::send : activity::receive, ended.peer, ended.bytes,
                  ended.began);
    }
    nodes_.erase(all_, ended.place);
    if (ended.indexed) {
      index_of(ended).remove(*ended.indexed);
    } else {
      --unindexed_;
    }
    ended.outcome.store(host_message::state::done, std::memory_order_release);
  }

  void fail_all() noexcept {
    for (host_message* const next : all_) next->outcome = host_message::state::failed;
    all_.clear();
    sent_.clear();
    received_.clear();
    unindexed_ = 0;
  }

  /// The oldest for which `matches(message)` is true, or null.
  template <class Matches>
  const host_message* find(const Matches& matches) const {
    const auto found =
        std::ranges::find_if(all_, [&](const host_message* next) { return matches(*next); });
    return found == all_.end() ? nullptr : *found;
  }

  /// One that uses memory which `next` writes, or that writes memory which `next` reads, or null.
  const host_message* find_conflict(const call& next) {
    const bool indexes = unindexed_ > most_unindexed;
    auto newest = all_.rbegin();
    for (std::size_t left = unindexed_; left != 0; --left) {
      host_message& each = **newest++;
      if (!indexes && conflicts(each, next)) return &each;
      if (indexes) each.indexed = index_of(each).add(range_of(*each.call), &each);
    }
    if (indexes) unindexed_ = 0;
    if (unindexed_ == all_.size()) return nullptr;
    for (const bytes written : next.all_writes()) {
      if (const host_message* const found = sent_.find(written)) return found;
      if (const host_message* const found = received_.find(written)) return found;
    }
    for (const bytes read : next.all_reads()) {
      if (const host_message* const found = received_.find(read)) return found;
    }
    return received_.find(container_of(next));
  }

 private:
  using bytes = std::span<const std::byte>;

  /// So few are faster to compare one by one.
  static constexpr std::size_t most_unindexed = 8;

  static bytes container_of(const call& made) {
    return {static_cast<const std::byte*>(made.container), made.container == nullptr ? 0U : 1U};
  }

  /// A container that is being resized has no fixed elements, so it stands for them itself.
  static bytes range_of(const call& message) {
    if (message.container != nullptr) return container_of(message);
    return message.sends ? message.reads() : message.writes();
  }

  static bool conflicts(const host_message& earlier, const call& next) {
    const bytes used = range_of(*earlier.call);
    const auto overlaps = [&](bytes other) {
      return overlap(used.data(), used.size(), other.data(), other.size());
    };
    if (std::ranges::any_of(next.all_writes(), overlaps)) return true;
    return !earlier.call->sends &&
           (std::ranges::any_of(next.all_reads(), overlaps) || overlaps(container_of(next)));
  }

  range_index<const host_message*>& index_of(const host_message& message) {
    return message.call->sends ? sent_ : received_;
  }

  std::list<host_message*> all_;
  spare_nodes<host_message*> nodes_;
  std::size_t unindexed_ = 0;  ///< So many of the newest are in neither index.
  range_index<const host_message*> sent_;
  range_index<const host_message*> received_;
  timeline* trace_;
};

}  // namespace plenum::detail
