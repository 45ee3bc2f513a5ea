#pragma once

#include <plenum/channel/detail/one_sided.hpp>
#include <plenum/channel/detail/space_traits.hpp>
#include <plenum/core/config.hpp>
#include <plenum/detail/protocol/abort_flag.hpp>
#include <plenum/detail/protocol/ll.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/memory/space.hpp>
#include <plenum/op/element.hpp>

#include <cstddef>
#include <cstdint>

namespace plenum {

template <element T, memory_space Space>
class channel;

template <class T, class Space>
class channel_view;

namespace detail {

/// The layout of a channel's window. Its words are a signal counter for each rank and line,
/// followed by the packets. At the same index as a counter, `window_view::own` has two words: how
/// many signals this rank has sent, and how many it has consumed.
struct channel_shape {
  std::size_t size = 0;
  std::size_t packets = 0;
  int lines = 0;

  PLENUM_HOST_DEVICE constexpr std::size_t counter(int rank, int line) const {
    return (static_cast<std::size_t>(rank) * static_cast<std::size_t>(lines) +
            static_cast<std::size_t>(line)) *
           window_view::stride;
  }
};

}  // namespace detail

/// A link to one peer, for a thread, a warp or a block. It has one `line`, which is a semaphore for
/// signals in each direction. All threads of the scope make each call, with the same arguments, and
/// get the same result. That is false if the communicator failed during a wait, or if the arguments
/// were bad, which fails the communicator. Positions and counts are in elements.
///
/// A link refers to the view that made it. On the host, every scope is the calling thread. Hold a
/// link as `auto`, since the types for `Scope` are unspecified.
template <class T, class Space, class Scope>
class channel_link {
 public:
  /// Whether this rank loads and stores the peer's memory itself. If not, a proxy thread carries
  /// its puts and signals over the network, and `get`, element access and packets are unavailable.
  PLENUM_HOST_DEVICE bool is_mapped() const { return exists() && memory().maps(peer_); }

  /// The peer's elements, or null unless they are mapped.
  PLENUM_HOST_DEVICE T* data() const {
    return exists() ? reinterpret_cast<T*>(memory().peers[peer_].data) : nullptr;
  }

  /// An element of a mapped peer. Neither the mapping nor the index is checked.
  PLENUM_HOST_DEVICE T& operator[](std::size_t i) const { return data()[i]; }

  /// Copies this rank's elements from `from` on to the peer's from `to` on. They have arrived once
  /// the peer has waited for a later signal, and may be overwritten here after `flush`.
  PLENUM_HOST_DEVICE bool put(std::size_t to, std::size_t from, std::size_t count) const {
    if (!validate(to, from, count, shape().size, false)) return false;
    if (is_mapped()) return copy(data() + to, view_.data() + from, count);
    return on_first_thread([&](const operations& thread) {
      return thread.submit({detail::work_request::kind::data, peer_, to * sizeof(T),
                            from * sizeof(T), count * sizeof(T)});
    });
  }

  /// Copies a mapped peer's elements from `from` on to this rank's from `to` on.
  PLENUM_HOST_DEVICE bool get(std::size_t to, std::size_t from, std::size_t count) const {
    return validate(to, from, count, shape().size, true) &&
           copy(view_.data() + to, data() + from, count);
  }

  /// Completes one `wait` of the peer on this line. The peer then sees all that the scope has put
  /// and written before.
  PLENUM_HOST_DEVICE bool signal() const {
    return validate() && on_first_thread([&](const operations& thread) {
             return thread.signal(peer_, shape().counter(view_.rank(), line_), own());
           });
  }

  /// `put`, and then `signal`.
  PLENUM_HOST_DEVICE bool put_with_signal(std::size_t to, std::size_t from,
                                          std::size_t count) const {
    return put(to, from, count) && signal();
  }

  /// Waits for the peer's next signal on this line.
  [[nodiscard]] PLENUM_HOST_DEVICE bool wait() const {
    return validate() && on_first_thread([&](const operations& thread) {
             return thread.take(peer_, memory().mine().words + shape().counter(peer_, line_),
                                own() + 1);
           });
  }

  /// Waits until the puts before it have read their sources.
  PLENUM_HOST_DEVICE bool flush() const {
    if (!validate()) return false;
    if (is_mapped()) return true;
    return on_first_thread([&, requests = detail::packet{0}](const operations& thread) mutable {
      if (requests == 0) requests = thread.submitted();
      return thread.has_completed(requests) ? detail::nobody : memory().peers[peer_].name;
    });
  }

  /// Writes `values` to a mapped peer's packets from `to` on. Each packet carries `flag` (the LL
  /// protocol), which saves the fence and the latency of a signal. The flag must not be 0, and must
  /// differ from the last one used for these packets.
  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE bool put_packets(std::size_t to, const T* values, std::size_t count,
                                      std::uint32_t flag) const {
    if (!validate_packets(to, count, flag)) return false;
    Scope::sync();
    for (std::size_t i = Scope::thread(); i < count; i += Scope::threads()) {
      payload value{};
      value.set(0, values[i]);
      detail::ll::store<team>(packets_of(peer_, to + i), flag, value);
    }
    space::team_of(view_.context_).notify();
    return Scope::all(true);
  }

  /// Waits until this rank's packets from `from` on carry `flag`, and reads them into `values`.
  /// Unlike `wait`, it does not make the peer's other writes visible.
  [[nodiscard]] PLENUM_HOST_DEVICE bool take_packets(T* values, std::size_t from, std::size_t count,
                                                     std::uint32_t flag) const {
    if (!validate_packets(from, count, flag)) return false;
    Scope::sync();
    std::size_t next = Scope::thread();
    return Scope::all(retry([&](const operations& /*thread*/) {
      for (; next < count; next += Scope::threads()) {
        payload value{};
        if (!detail::ll::try_load<team>(packets_of(view_.rank(), from + next), flag, value)) {
          return memory().peers[peer_].name;
        }
        detail::write_element(reinterpret_cast<std::byte*>(values + next), value.get(0));
      }
      return detail::nobody;
    }));
  }

 private:
  friend channel_view<T, Space>;

  using space = detail::space_traits<Space>;
  using team = typename space::team;
  using operations = detail::one_sided<team>;
  using payload = detail::ll::payload<T>;
  static constexpr std::size_t words = detail::ll::packets_in<payload>;

  PLENUM_HOST_DEVICE channel_link(const channel_view<T, Space>& view, int peer, int line)
      : view_(view), peer_(peer), line_(line) {}

  PLENUM_HOST_DEVICE const detail::window_view& memory() const { return view_.memory_; }
  PLENUM_HOST_DEVICE const detail::channel_shape& shape() const { return view_.shape_; }
  PLENUM_HOST_DEVICE detail::packet* own() const {
    return memory().own + shape().counter(peer_, line_);
  }
  PLENUM_HOST_DEVICE detail::packet* packets_of(int rank, std::size_t i) const {
    return memory().peers[rank].words + shape().counter(view_.ranks(), 0) + i * words;
  }

  PLENUM_HOST_DEVICE bool exists() const {
    return peer_ >= 0 && peer_ < view_.ranks() && line_ >= 0 && line_ < shape().lines;
  }

  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE bool validate(std::size_t to = 0, std::size_t from = 0, std::size_t count = 0,
                                   std::size_t size = 0, bool needs_mapping = false) const {
    using detail::misuse;
    const bool fits = count <= size && to <= size - count && from <= size - count;
    if (exists() && fits && (!needs_mapping || is_mapped())) return true;
    const misuse fault = fits ? misuse::unmapped : misuse::past_the_end;
    space::team_of(view_.context_).report_misuse(exists() ? fault : misuse::no_such_link);
    return false;
  }

  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE bool validate_packets(std::size_t first, std::size_t count,
                                           std::uint32_t flag) const {
    if (flag != 0) return validate(first, first, count, shape().packets, true);
    space::team_of(view_.context_).report_misuse(detail::misuse::zero_flag);
    return false;
  }

  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE bool copy(T* to, const T* from, std::size_t count) const {
    Scope::sync();
    space::template copy<Scope>(reinterpret_cast<std::byte*>(to),
                                reinterpret_cast<const std::byte*>(from), count * sizeof(T));
    return Scope::all(true);
  }

  PLENUM_EITHER_SIDE
  template <class Attempt>
  PLENUM_HOST_DEVICE bool retry(Attempt attempt) const {
    const team mine = space::team_of(view_.context_);
    const auto again = [&] { return attempt(operations(mine, memory())); };
    detail::until_done<decltype(again)> poll{again};
    return space::wait(view_.context_, poll);
  }

  /// The scope's first thread acts for all, between two barriers.
  PLENUM_EITHER_SIDE
  template <class Attempt>
  PLENUM_HOST_DEVICE bool on_first_thread(const Attempt& attempt) const {
    Scope::sync();
    return Scope::all(Scope::thread() != 0 || retry(attempt));
  }

  const channel_view<T, Space>& view_;
  int peer_;
  int line_;
};

/// A rank's end of a `channel`, to pass to a kernel or a host thread by value. It owns nothing.
template <class T, class Space>
class channel_view {
  using space = detail::space_traits<Space>;

 public:
  /// A view of no channel.
  channel_view() = default;

  /// This rank's number.
  PLENUM_HOST_DEVICE int rank() const { return memory_.rank; }

  /// The number of ranks.
  PLENUM_HOST_DEVICE int ranks() const { return memory_.ranks; }

  /// This rank's elements.
  PLENUM_HOST_DEVICE T* data() const { return data_; }

  /// The number of elements that each rank has.
  PLENUM_HOST_DEVICE std::size_t size() const { return shape_.size; }

  /// One of this rank's elements.
  PLENUM_HOST_DEVICE T& operator[](std::size_t i) const { return data_[i]; }

  /// A link to `peer` for the calling thread.
  PLENUM_HOST_DEVICE auto thread_link(int peer, int line = 0) const& {
    return channel_link<T, Space, detail::thread_scope>(*this, peer, line);
  }

  /// A link to `peer` for all 32 threads of the calling warp.
  PLENUM_HOST_DEVICE auto warp_link(int peer, int line = 0) const& {
    return channel_link<T, Space, typename space::warp_scope>(*this, peer, line);
  }

  /// A link to `peer` for all threads of the calling block.
  PLENUM_HOST_DEVICE auto block_link(int peer, int line = 0) const& {
    return channel_link<T, Space, typename space::block_scope>(*this, peer, line);
  }

  // A link would outlive a temporary view.
  void thread_link(int peer, int line = 0) const&& = delete;
  void warp_link(int peer, int line = 0) const&& = delete;
  void block_link(int peer, int line = 0) const&& = delete;

 private:
  template <element, memory_space>
  friend class channel;
  template <class, class, class>
  friend class channel_link;

  typename space::context context_ = {};
  detail::window_view memory_;
  detail::channel_shape shape_;
  T* data_ = nullptr;
};

}  // namespace plenum
