#pragma once

#include <plenum/channel/detail/space_traits.hpp>
#include <plenum/channel/detail/window.hpp>
#include <plenum/channel/view.hpp>
#include <plenum/communicator/communicator.hpp>
#include <plenum/core/error.hpp>
#include <plenum/detail/call/signature.hpp>
#include <plenum/detail/enqueue/group_queue.hpp>
#include <plenum/detail/enqueue/sign.hpp>
#include <plenum/detail/util/fork.hpp>
#include <plenum/detail/util/text.hpp>
#include <plenum/memory/space.hpp>
#include <plenum/op/element.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <numeric>
#include <string_view>
#include <utility>
#include <vector>

namespace plenum {

/// The options of a channel. New fields are only ever added at the end.
struct channel_options {
  /// How many independent semaphores each pair of ranks has, such as one for each block.
  int lines = 1;

  /// How many elements each rank can hold as packets.
  std::size_t packets = 0;
};

namespace detail {

inline constexpr collective channel_collective{
    .name = "channel", .work = island_work::none, .digested = "options"};
inline const collective_name<channel_collective> channel_name;

inline constexpr int most_lines = 65'536;

inline void check_extent(std::string_view what, std::size_t count, std::size_t element_bytes) {
  constexpr std::size_t most_bytes = std::size_t{1} << 46;
  if (count <= most_bytes / element_bytes) return;
  throw_invalid_argument("a channel with ", count, " ", what, " of ", element_bytes,
                         " bytes exceeds the address space");
}

inline void check_lines(std::string_view what, int count) {
  if (count < 1 || count > most_lines) {
    throw_invalid_argument("a channel has from 1 to ", most_lines, " ", what, ", not ", count);
  }
}

/// What the ranks that make a channel of `T` must agree on.
template <class T>
signature sign_channel(std::size_t count, std::string_view options) {
  signature subject{.count = count,
                    .root = static_cast<std::int32_t>(digest(options)),
                    .collective = id_of<channel_collective>};
  sign_types<T>(subject);
  return subject;
}

template <class Space, class... Transports>
std::shared_ptr<const one_sided_window> make_window(communicator<Space, Transports...>& comm,
                                                    const one_sided_window::spec& asked) {
  return make_window<Space>(access::handle(comm), access::handle(access::host_side(comm)), asked);
}

}  // namespace detail

/// An array on every rank, which other ranks write and signal from their own kernels or threads. It
/// can also be passed to a collective as a buffer. Until it is destroyed, its rank does not count
/// as having left the communicator.
template <element T, memory_space Space>
class channel {
 public:
  /// The type of an element.
  using value_type = T;

  /// Where the elements live.
  using space_type = Space;

  /// An empty channel.
  channel() = default;

  /// Allocates `size` elements on each rank, whose bytes are zero. All ranks of `comm` call this
  /// with the same arguments, at the same point among their collectives, and wait for each other
  /// here.
  template <class... Transports>
  channel(communicator<Space, Transports...>& comm, std::size_t size,
          const channel_options& settings = {}) {
    constexpr std::size_t words = detail::ll::packets_in<detail::ll::payload<T>>;
    detail::check_extent("elements", size, sizeof(T));
    detail::check_extent("packets", settings.packets, words * sizeof(detail::packet));
    detail::check_lines("lines", settings.lines);

    view_.shape_ = {size, settings.packets, settings.lines};
    const std::size_t counters = view_.shape_.counter(comm.size(), 0);
    detail::one_sided_window::spec asked{
        detail::sign_channel<T>(size, detail::concat(settings.lines, " ", settings.packets)),
        size * sizeof(T), counters + settings.packets * words,
        std::vector<detail::packet>(counters),
        std::vector<int>(static_cast<std::size_t>(comm.size()))};
    std::iota(asked.peers.begin(), asked.peers.end(), 0);
    memory_ = detail::make_window(comm, asked);
    view_.context_ = detail::space_traits<Space>::context_of(*detail::access::state(comm));
    view_.memory_ = memory_->view();
    view_.data_ = reinterpret_cast<T*>(memory_->data());
  }

  /// Leaves `other` empty.
  channel(channel&& other) noexcept
      : memory_(std::move(other.memory_)),
        view_(std::exchange(other.view_, {})),
        owner_(other.owner_) {}

  /// Leaves `other` empty.
  channel& operator=(channel&& other) noexcept {
    memory_ = std::move(other.memory_);
    view_ = std::exchange(other.view_, {});
    owner_ = other.owner_;
    return *this;
  }

  /// The object through which kernels and threads use the channel.
  const channel_view<T, Space>& view() const {
    if (!memory_) {
      detail::throw_invalid_argument("the channel is empty; make one from a communicator");
    }
    owner_.require_current("channel");
    return view_;
  }

  /// This rank's elements.
  T* data() const { return memory_ ? view().data() : nullptr; }

  /// The number of elements that each rank has.
  std::size_t size() const noexcept { return view_.size(); }

 private:
  std::shared_ptr<const detail::one_sided_window> memory_;
  channel_view<T, Space> view_;
  detail::owning_process owner_;
};

}  // namespace plenum
