#pragma once

#include <plenum/detail/fault/flight_recorder.hpp>
#include <plenum/detail/fault/status_block.hpp>
#include <plenum/detail/protocol/kernel_status.hpp>
#include <plenum/detail/protocol/ll.hpp>
#include <plenum/detail/util/bytes.hpp>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstring>
#include <optional>
#include <utility>

// Puts a rank's last calls together from the island's status block.

namespace plenum::detail {

/// Notes, the newest first.
struct note_list {
  call_note notes[kernel_status::most_notes + 1];
  unsigned count = 0;

  void add(const call_note& older) { notes[count++] = older; }
};

/// Reads memory that the GPU may be writing.
template <class Word>
Word load_live(const Word& word) {
  return std::atomic_ref(const_cast<Word&>(word)).load(std::memory_order_acquire);
}

/// Makes a note from the GPU fit to show. False if it was torn.
inline bool accept_started(call_note& note) {
  note.entry.is_replay = note.entry.call.captured ? 1 : 0;
  note.entry.call.captured = false;
  note.file[sizeof(note.file) - 1] = '\0';
  return note.entry.on_device == 1 && note.entry.call.is_sound() &&
         note.entry.part <= call_entry::role::receiver;
}

/// The last collective that a rank's stream has reached, if streams wait in place of kernels.
inline std::optional<call_note> arrival_of(const kernel_status& status) {
  std::uint32_t words[kernel_status::note_packets];
  const auto* const live = reinterpret_cast<const std::uint32_t*>(&status.arrival);
  for (unsigned i = 0; i < kernel_status::note_packets; ++i) words[i] = load_live(live[i]);
  auto note = load_as<call_note>(words);
  return accept_started(note) ? std::optional(note) : std::nullopt;
}

/// The calls that a rank's kernels have noted as they started.
inline note_list started_calls(const kernel_status& status) {
  std::uint32_t newest = flag_of(load_live(status.notes[0][0]));
  for (const auto& slot : status.notes) {
    const std::uint32_t flag = flag_of(load_live(slot[0]));
    if (static_cast<std::int32_t>(flag - newest) > 0) newest = flag;
  }
  note_list started;
  for (std::uint32_t age = 0; age < kernel_status::most_notes; ++age) {
    const packet* const slot = status.notes[(newest - age) % kernel_status::most_notes];
    std::uint32_t words[kernel_status::note_packets];
    bool is_whole = true;
    for (unsigned i = 0; i < kernel_status::note_packets; ++i) {
      const packet word = load_live(slot[i]);
      words[i] = payload_of(word);
      is_whole = is_whole && flag_of(word) == newest - age;
    }
    auto note = load_as<call_note>(words);
    if (is_whole && accept_started(note)) started.add(note);
  }
  // A replay has the stamp of its capture, but it is no older than the calls before it.
  for (unsigned i = started.count; i-- > 1;) {
    started.notes[i - 1].stamp = std::max(started.notes[i - 1].stamp, started.notes[i].stamp);
  }
  return started;
}

/// Moves an entry to the front of a history, where a diagnosis looks for the call that waits.
inline void put_first(call_history& history, const call_entry& entry) {
  const auto same = [&](const call_entry& next) {
    return next.part == entry.part && next.on_device == entry.on_device &&
           next.number == entry.number;
  };
  auto index = static_cast<std::uint32_t>(
      std::find_if(history.calls, history.calls + history.count, same) - history.calls);
  file_name file = {};
  if (index < history.count) {
    std::memcpy(file, history.files[index], sizeof(file));
  } else {
    history.count = std::min(history.count + 1, call_history::most_calls);
    index = history.count - 1;
  }
  const call_entry first = entry;
  std::copy_backward(history.calls, history.calls + index, history.calls + index + 1);
  std::memmove(history.files + 1, history.files, index * sizeof(file));
  history.calls[0] = first;
  std::memcpy(history.files[0], file, sizeof(file));
}

/// Merges what a rank's host has recorded with what its GPU has started.
inline call_history merged_history(const rank_status& rank, bool in_its_process) {
  const std::optional<call_note> arrival = arrival_of(rank.kernels);
  const note_list started = started_calls(rank.kernels);
  note_list recorded;
  bool has_added_arrival = !arrival;
  const auto add_arrival = [&] {
    if (!std::exchange(has_added_arrival, true)) recorded.add(*arrival);
  };
  rank.recorder.for_each(in_its_process, [&](const call_note& note) {
    if (arrival && note.stamp >= arrival->stamp) {
      // The stream has reached none of these but the arrival itself.
      if (note.entry.on_device != 0 && note.entry.part == call_entry::role::collective) return;
    } else {
      add_arrival();
    }
    recorded.add(note);
  });
  add_arrival();

  call_history history{};
  history.awaited = nobody;
  history.collectives[0] = rank.recorder.collectives(false);
  history.collectives[1] = arrival ? arrival->entry.number : rank.recorder.collectives(true);
  for (unsigned i = started.count; i-- > 0;) {
    const call_entry& next = started.notes[i].entry;
    if (next.part == call_entry::role::collective) history.collectives[1] = next.number;
  }
  for (unsigned a = 0, b = 0;
       history.count < call_history::most_calls && (a < recorded.count || b < started.count);) {
    const bool is_started =
        a == recorded.count ||
        (b < started.count && started.notes[b].stamp >= recorded.notes[a].stamp);
    const call_note& next = is_started ? started.notes[b++] : recorded.notes[a++];
    history.calls[history.count] = next.entry;
    std::memcpy(history.files[history.count++], next.file, sizeof(next.file));
  }
  return history;
}

}  // namespace plenum::detail
