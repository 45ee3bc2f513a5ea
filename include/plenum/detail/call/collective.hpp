#pragma once

#include <plenum/detail/call/digest_table.hpp>

#include <bit>
#include <cstdint>
#include <string>
#include <string_view>

namespace plenum::detail {

struct net_context;

/// Which rank sends which part of its input to which other rank. The checks of a call's buffers and
/// the work inside an island both follow from it.
struct pattern {
  bool folds : 1 = false;         ///< A rank combines what it receives, rather than keeping it all.
  bool from_root : 1 = false;     ///< Only the root has an input.
  bool to_root : 1 = false;       ///< Only the root has an output.
  bool splits_input : 1 = false;  ///< An input has one block for each rank.
  bool splits_output : 1 = false;  ///< An output has one block from each rank.
  bool is_scan : 1 = false;        ///< A rank receives nothing from higher ranks.
  bool has_init : 1 = false;       ///< The fold starts from a value that the caller passes.
  bool unused : 1 = false;

  constexpr bool has_root() const { return from_root || to_root; }
  constexpr bool has_blocks() const { return splits_input || splits_output; }

  friend bool operator==(const pattern&, const pattern&) = default;
};

/// How the ranks of an island divide the work of a call.
enum class island_work : std::uint8_t {
  none,           ///< No data moves; the ranks only synchronize.
  uniform,        ///< Each rank reduces an equal slice of all inputs into all outputs.
  table,          ///< The host works out each rank's slices from the pattern.
  device_counts,  ///< The kernel works them out, from counts that only the GPU knows.
  message,        ///< Only a sender and a receiver take part.
  own_algorithm,  ///< The call brings its own code, as a plan does.
};

/// What stands for a collective in a signature, and is the same in every process.
struct collective_id {
  detail::pattern pattern;
  island_work work = island_work::none;
  std::uint16_t name_digest = 0;

  std::uint32_t bits() const { return std::bit_cast<std::uint32_t>(*this); }

  friend bool operator==(const collective_id&, const collective_id&) = default;
};

/// Describes a collective to the engines. Each is a constant in the header of its call.
struct collective {
  std::string_view name;  ///< A string literal.
  detail::pattern pattern = {};
  island_work work = island_work::table;

  /// Runs one rank's part of a call whose ranks are in several islands.
  void (*between_islands)(net_context&) = nullptr;

  /// Some calls keep a digest in `signature::root`. This names its subject in error messages, as in
  /// "a plan".
  std::string_view digested = {};

  constexpr collective_id id() const {
    std::uint32_t hash = 0;
    for (const char letter : name) hash = (hash + static_cast<unsigned char>(letter)) * 2654435761U;
    return {pattern, work, static_cast<std::uint16_t>(hash >> 16)};
  }

  /// Whether the engines move its data by its pattern.
  constexpr bool follows_pattern() const {
    return work == island_work::uniform || work == island_work::table;
  }
};

template <const collective& Collective>
inline constexpr collective_id id_of = Collective.id();

/// The words for a collective in error messages.
struct collective_text {
  std::string name;
  std::string digested;
};

/// Lets this process name the collective when a peer has called it. Define one beside each
/// descriptor.
template <const collective& Collective>
struct collective_name {
  collective_name() noexcept {
    // Copies, so that a file which never makes the call does not compile its algorithm.
    constexpr std::string_view name = Collective.name;
    constexpr std::string_view digested = Collective.digested;
    digest_table<collective_text>::add(id_of<Collective>.bits(),
                                       {std::string(name), std::string(digested)});
  }
};

}  // namespace plenum::detail
