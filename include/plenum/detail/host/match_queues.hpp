#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/host/message.hpp>
#include <plenum/detail/host/message_connection.hpp>
#include <plenum/detail/util/spare_nodes.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <list>
#include <map>
#include <optional>
#include <string>
#include <utility>

namespace plenum::detail {

/// "3 x int32 with tag{1}"
inline std::string name_message(const signature& sent) {
  return concat(sent.count, " x ", name_element(sent), " with tag{", sent.root, "}");
}

/// Matches as MPI does. A message goes to the oldest receive that selects it, and a receive takes
/// the oldest message that it selects. Each peer has queues of its own, so that a search never
/// passes another's entries, and an entry's `age` orders it among all.
class match_queues {
 public:
  void add(host_message& receive) {
    posted_nodes_.push_back(of(receive.peer).posted, {entries_++, &receive});
  }
  void add(unexpected_message&& early) {
    queue<unexpected_message>& of_sender = of(early.sender).unexpected;
    unexpected_nodes_.push_back(of_sender, {entries_++, std::move(early)});
  }

  /// Removes the receive, or if `wants_probe` the probe, that a message belongs to. Null if none.
  host_message* take_posted(int sender, const signature& sent, bool wants_probe) {
    oldest<host_message*> found;
    for (queues* const next : {&of(sender), &from_any_}) {
      found.search(next->posted, [&](const host_message* receive) {
        return receive->is_probe == wants_probe && receive->selects(sender, sent);
      });
    }
    return found.take(posted_nodes_).value_or(nullptr);
  }

  /// The message that a probe selects, or null.
  const unexpected_message* find_unexpected(const host_message& probe) {
    return selected_by(probe).get();
  }

  std::optional<unexpected_message> take_unexpected(const host_message& receive) {
    return selected_by(receive).take(unexpected_nodes_);
  }

  /// The offer with this number, if no receive has taken it yet.
  unexpected_message* find_offer(int sender, std::uint32_t number) {
    oldest<unexpected_message> found;
    found.search(of(sender).unexpected,
                 [&](const unexpected_message& next) { return next.head.offer == number; });
    return found.get();
  }

  void clear() noexcept {
    by_peer_.clear();
    from_any_.posted.clear();
  }

  // These give the first few, or "" if there are none.
  std::string list_posted() const {
    return list(&queues::posted, [](const host_message* next) { return next->describe(); });
  }
  std::string list_unexpected() const {
    return list(&queues::unexpected, [](const unexpected_message& next) {
      return concat(name_message(next.head.call), " from rank ", next.sender);
    });
  }

 private:
  template <class T>
  struct entry {
    std::uint64_t age;  ///< Lower is older.
    T value;
  };

  template <class T>
  using queue = std::list<entry<T>>;

  struct queues {
    queue<host_message*> posted;
    queue<unexpected_message> unexpected;
  };

  /// The oldest entry that a search of several queues has found.
  template <class T>
  class oldest {
   public:
    template <class Matches>
    void search(queue<T>& among, const Matches& matches) {
      const auto first = std::ranges::find_if(among, matches, &entry<T>::value);
      if (first == among.end() || (owner_ != nullptr && found_->age < first->age)) return;
      owner_ = &among;
      found_ = first;
    }

    T* get() const { return owner_ == nullptr ? nullptr : &found_->value; }

    std::optional<T> take(spare_nodes<entry<T>>& nodes) const {
      if (owner_ == nullptr) return std::nullopt;
      std::optional<T> taken = std::move(found_->value);
      nodes.erase(*owner_, found_);
      return taken;
    }

   private:
    queue<T>* owner_ = nullptr;
    typename queue<T>::iterator found_;
  };

  queues& of(int peer) { return peer == any_source ? from_any_ : by_peer_[peer]; }

  oldest<unexpected_message> selected_by(const host_message& receive) {
    oldest<unexpected_message> found;
    const auto is_selected = [&](const unexpected_message& next) {
      return receive.selects(next.sender, next.head.call);
    };
    if (receive.peer != any_source) {
      found.search(of(receive.peer).unexpected, is_selected);
    } else {
      for (auto& [peer, next] : by_peer_) found.search(next.unexpected, is_selected);
    }
    return found;
  }

  template <class T, class Describe>
  std::string list(queue<T> queues::* which, const Describe& describe) const {
    constexpr std::size_t most_shown = 4;
    std::string text;
    std::size_t count = 0;
    const auto add_all = [&](const queues& from) {
      for (const entry<T>& next : from.*which) {
        if (count++ < most_shown) text += concat(text.empty() ? "" : ", ", describe(next.value));
      }
    };
    for (const auto& [peer, next] : by_peer_) add_all(next);
    add_all(from_any_);
    return count <= most_shown ? text : concat(text, ", and ", count - most_shown, " more");
  }

  std::map<int, queues> by_peer_;
  queues from_any_;
  spare_nodes<entry<host_message*>> posted_nodes_;
  spare_nodes<entry<unexpected_message>> unexpected_nodes_;
  std::uint64_t entries_ = 0;
};

}  // namespace plenum::detail
