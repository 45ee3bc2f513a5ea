#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/call/signature.hpp>
#include <plenum/detail/trace/activity.hpp>
#include <plenum/detail/trace/trace_file.hpp>
#include <plenum/detail/util/call_site.hpp>
#include <plenum/detail/util/exit_hook.hpp>
#include <plenum/detail/util/text.hpp>

#include <unistd.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <new>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace plenum::detail {

/// What `PLENUM_TRACE` and `PLENUM_TRACE_EVENTS` ask for.
struct trace_settings {
  std::string path;  ///< Empty if nothing is traced.
  std::size_t events = 250'000;

  [[gnu::cold]] static trace_settings parse(std::string_view path, std::string_view events) {
    if (const std::optional<bool> is_on = parse_switch(path)) {
      if (*is_on) {
        throw_invalid_argument("PLENUM_TRACE is \"", path,
                               "\"; set it to a file, such as trace.json");
      }
      return {};
    }
    trace_settings asked{std::string(path)};
    if (events.empty()) return asked;
    const bool is_number =
        events.size() <= 7 && events.find_first_not_of("0123456789") == std::string_view::npos;
    asked.events = is_number ? std::strtoul(std::string(events).c_str(), nullptr, 10) : 0;
    if (asked.events != 0) return asked;
    throw_invalid_argument("PLENUM_TRACE_EVENTS is \"", events.substr(0, 100),
                           "\"; set it to a number from 1 to 9999999");
  }

  static trace_settings from_environment() {
    return parse(setting("PLENUM_TRACE"), setting("PLENUM_TRACE_EVENTS"));
  }
};

/// A fixed-size buffer of one rank's events, to which any thread may add. It is written to the
/// trace file when the rank is destroyed or its process exits.
class timeline {
 public:
  struct event {
    activity what = activity::call;
    int peer = -1;
    std::uint64_t amount = 0;  ///< Bytes, or the number of an instruction.
    std::int64_t begin = 0;
    std::int64_t end = 0;
    int track = 0;  ///< A host thread's id, or `first_warp` + 32 * block + warp.
    signature call = {};
    call_site site = {};
  };

  static constexpr int first_warp = 1 << 24;

  /// `id` must be unique among the timelines of the trace file.
  [[gnu::cold]] timeline(const trace_settings& asked, int id, std::string title)
      : file_(asked.path),
        id_(id),
        title_(std::move(title)),
        capacity_(asked.events),
        events_(std::allocator<event>().allocate(capacity_)) {}

  timeline(const timeline&) = delete;
  timeline& operator=(const timeline&) = delete;

  [[gnu::cold]] ~timeline() {
    write();
    std::allocator<event>().deallocate(events_, capacity_);
  }

  /// In nanoseconds.
  static std::int64_t now() noexcept {
    return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
  }

  std::size_t capacity() const noexcept { return capacity_; }

  /// Sets the offset from this rank's clock to the trace's clock.
  void set_offset(std::int64_t nanoseconds) noexcept { offset_ = nanoseconds; }

  void add(const event& done) noexcept {
    const std::scoped_lock lock(mutex_);
    if (size_ == capacity_) return drop_locked(1, done.begin);
    std::construct_at(events_ + size_++, done);
  }

  /// Adds an event of the calling thread that ends now.
  [[gnu::noinline]] void end(activity what, int peer, std::uint64_t bytes, std::int64_t begin,
                             const signature* call = nullptr,
                             call_site site = call_site()) noexcept {
    static thread_local const int thread = gettid();
    add({what, peer, bytes, begin, now(), thread, call == nullptr ? signature() : *call, site});
  }

  /// Counts events that were lost elsewhere, from the time `since` on.
  void drop(std::uint64_t count, std::int64_t since) noexcept {
    const std::scoped_lock lock(mutex_);
    if (count != 0) drop_locked(count, since);
  }

 private:
  void drop_locked(std::uint64_t count, std::int64_t since) noexcept {
    if (dropped_ == 0) dropped_since_ = since;
    dropped_ += count;
  }

  static std::string microseconds(std::int64_t ns) {
    const std::int64_t size = ns < 0 ? -ns : ns;
    return concat(ns < 0 ? "-" : "", size / 1000, ".", concat(1000 + size % 1000).substr(1));
  }

  /// A JSON string. Host and file names need not be UTF-8, so anything but ASCII becomes `?`.
  static std::string quoted(std::string_view text) {
    std::string json = "\"";
    for (const char next : text) {
      if (next == '"' || next == '\\') json += '\\';
      json += next >= ' ' && next <= '~' ? next : '?';
    }
    return json + "\"";
  }

  std::string item(std::string_view phase, std::string_view name, int track,
                   std::string_view rest) const {
    return concat(",\n{\"ph\":", quoted(phase), ",\"name\":", quoted(name), ",\"pid\":", id_,
                  ",\"tid\":", track, ",", rest, "}");
  }

  std::string time_of(std::int64_t ns) const { return "\"ts\":" + microseconds(ns + offset_); }

  std::string to_json(const event& done, std::size_t number) const {
    constexpr std::string_view names[] = {"",     "wait",    "reduce",     "copy",
                                          "send", "receive", "instruction"};
    const bool is_call = done.what == activity::call;
    std::string name =
        is_call ? name_collective(done.call) : std::string(names[static_cast<int>(done.what)]);
    std::string details;
    if (done.what == activity::instruction) name += concat(" ", done.amount);
    if (done.what != activity::instruction && done.amount != 0) {
      details += concat(",\"bytes\":", done.amount);
    }
    if (done.peer >= 0) details += concat(",\"peer\":", done.peer);
    if (done.peer >= 0 && done.what == activity::wait) name += concat(" for rank ", done.peer);
    if (is_call) details += ",\"call\":" + quoted(to_string(done.call));
    if (done.site.file_name() != nullptr) {
      details += ",\"site\":" + quoted(concat(done.site.file_name(), ":", done.site.line()));
    }
    const std::string start = concat(time_of(done.begin), ",\"args\":{", details.erase(0, 1), "}");
    if (done.what != activity::send && done.what != activity::receive) {
      return item("X", name, done.track,
                  concat(start, ",\"dur\":", microseconds(done.end - done.begin)));
    }
    // Transfers overlap, which complete ("X") events on one track must not, so use async events.
    const std::string pair = concat(R"("cat":"network","id2":{"local":")", number, "\"},");
    return item("b", name, done.track, pair + start) +
           item("e", name, done.track, pair + time_of(done.end));
  }

  [[gnu::cold, gnu::noinline]] void write() noexcept {
    const std::scoped_lock lock(mutex_);
    try {
      const auto naming = [](std::string_view name) {
        return R"("args":{"name":)" + quoted(name) + "}";
      };
      std::string items = item("M", "process_name", 0, naming(title_));
      std::string named_warps;
      for (std::size_t i = 0; i < size_; ++i) {
        items += to_json(events_[i], i);
        const int warp = events_[i].track - first_warp;
        if (warp < 0) continue;
        if (std::cmp_greater_equal(warp, named_warps.size())) {
          named_warps.resize(static_cast<std::size_t>(warp) + 1);
        }
        if (std::exchange(named_warps[static_cast<std::size_t>(warp)], 'y') == 'y') continue;
        items += item("M", "thread_name", events_[i].track,
                      naming(concat("block ", warp / 32, ", warp ", warp % 32)));
      }
      if (dropped_ != 0) {
        items += item(
            "i", concat("dropped ", dropped_, " events from here on; raise PLENUM_TRACE_EVENTS"), 0,
            concat(time_of(dropped_since_), R"(,"s":"p")"));
      }
      file_.append(std::move(items));
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): no caller could act on it.
    }
    size_ = 0;
    dropped_ = 0;
  }

  trace_file file_;
  int id_;
  std::string title_;
  std::int64_t offset_ = 0;

  std::mutex mutex_;
  std::size_t capacity_;
  event* events_;
  std::size_t size_ = 0;
  std::uint64_t dropped_ = 0;
  std::int64_t dropped_since_ = 0;
  exit_hook at_exit_{[this] { write(); }};
};

/// Records its own lifetime as an event, unless the timeline is null.
class traced {
 public:
  traced(timeline* target, activity what, std::uint64_t bytes = 0) noexcept
      : target_(target),
        what_(what),
        bytes_(bytes),
        begin_(target == nullptr ? 0 : timeline::now()) {}
  traced(const traced&) = delete;
  traced& operator=(const traced&) = delete;

  ~traced() {
    if (target_ != nullptr) [[unlikely]] {
      target_->end(what_, peer, bytes_, begin_);
    }
  }

  int peer = -1;

 private:
  timeline* target_;
  activity what_;
  std::uint64_t bytes_;
  std::int64_t begin_;
};

}  // namespace plenum::detail
