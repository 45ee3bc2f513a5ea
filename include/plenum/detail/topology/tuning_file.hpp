#pragma once

#include <plenum/core/error.hpp>
#include <plenum/core/options.hpp>
#include <plenum/detail/topology/tuning.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/file.hpp>
#include <plenum/detail/util/text.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <string>
#include <string_view>
#include <utility>

namespace plenum::detail {

/// Overrides for the built-in tuning. docs/tuning.md has the format.
class tuning_file {
 public:
  static constexpr std::size_t most_bytes = 64 * kibibyte;

  /// The file that `PLENUM_TUNING` names, or else one that overrides nothing.
  [[gnu::cold]] static tuning_file from_environment() {
    const std::string path(setting("PLENUM_TUNING"));
    if (path.empty()) return {};
    return parse(read_file(path, most_bytes, "PLENUM_TUNING's file"), path);
  }

  [[gnu::cold]] static tuning_file parse(std::string_view text, std::string_view source) {
    if (text.size() > most_bytes) {
      throw_invalid_argument(source, ": a tuning file has at most 64 KiB");
    }
    if (text.find('\0') != std::string_view::npos) {
      throw_invalid_argument(source, ": this is UTF-16, or no text at all; save it as UTF-8");
    }
    if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);

    tuning_file read;
    bool has_version = false;
    for (int number = 1; !text.empty(); ++number) {
      const std::string_view line = text.substr(0, text.find_first_of("\n\r"));
      text.remove_prefix(line.size());
      if (text.starts_with("\r\n")) text.remove_prefix(1);
      text.remove_prefix(text.empty() ? 0 : 1);
      const std::string_view statement = trim(line.substr(0, line.find('#')));
      if (statement.empty()) continue;
      const entry next{lower_case(statement), concat(source, ":", number, ": ")};
      next.require_ascii();
      std::exchange(has_version, true) ? read.add(next) : next.require_version();
    }
    if (!has_version) throw_invalid_argument(source, ": a tuning file begins with \"version = 1\"");
    return read;
  }

  tuning for_island(fabric between, int ranks) const {
    return for_island(tuning_for(between, ranks), ranks);
  }

  /// The same, with other values than the table's for the keys that the file lacks.
  tuning for_island(tuning tuned, int ranks) const {
    const fabric between = tuned.between;
    for (const field& next : fields) {
      // The keys of `gpu_links` apply between GPUs wherever the fabric has none of its own.
      if (between > fabric::gpu_links) {
        tuned.*next.member = value_or(key_of(fabric::gpu_links, ranks, next), tuned.*next.member);
      }
      tuned.*next.member = value_or(key_of(between, ranks, next), tuned.*next.member);
    }
    return tuned;
  }

  std::size_t round_bytes() const { return value_or(round_key, usual_round_bytes); }

  /// The same for files that differ only in order, spelling or comments.
  std::uint64_t fingerprint() const { return fingerprint_; }

 private:
  struct field {
    using pointer = std::size_t tuning::*;  // Without the alias, nvcc emits code that g++ warns of.

    std::string_view name;
    pointer member;
    std::size_t least;
  };

  static constexpr field fields[] = {{"packet_limit", &tuning::packet_limit, 0},
                                     {"packet_lane_bytes", &tuning::packet_lane_bytes, 64},
                                     {"direct_lane_bytes", &tuning::direct_lane_bytes, 64},
                                     {"blocks", &tuning::blocks, 1}};
  static constexpr std::string_view fabric_names[] = {"host", "shared_gpu", "gpu_links", "pcie",
                                                      "host_memory"};
  static constexpr std::string_view round_key = "network.round_bytes";

  /// A line of the form `key = value`.
  struct entry {
    std::string text;
    std::string place;

    std::string_view key() const { return trim(std::string_view(text).substr(0, text.find('='))); }

    std::string_view value() const {
      if (text.find('=') == std::string::npos) fail("write a key, \"=\" and a value");
      return trim(std::string_view(text).substr(text.find('=') + 1));
    }

    std::size_t bytes(std::size_t least) const {
      constexpr std::size_t most = 1024 * mebibyte;
      std::string_view rest = value();
      const std::size_t count = take_number(rest);
      const std::string_view unit = trim(rest);
      std::size_t scale = unit.empty() || unit == "b" ? 1 : 0;
      if (unit == "k" || unit == "kb" || unit == "kib") scale = kibibyte;
      if (unit == "m" || unit == "mb" || unit == "mib") scale = mebibyte;
      if (scale != 0 && count <= most / scale && count * scale >= least) return count * scale;
      if (key().ends_with(".blocks")) fail("write a whole number of blocks, at least 1");
      fail(concat("write a whole number of bytes from ", least, " to 1024M, like 65536 or 64K"));
    }

    void require_ascii() const {
      for (const char letter : text) {
        if ((letter & 0x80) != 0) {
          fail("a character is not ASCII, perhaps a no-break space; retype it");
        }
      }
    }

    void require_version() const {
      if (key() != "version") fail("a tuning file begins with \"version = 1\"");
      if (value().find_first_not_of("0123456789") != std::string_view::npos) {
        fail("write a bare number");
      }
      if (value() != "1") fail("this plenum reads version 1; update it, or tune again");
    }

    [[noreturn]] void fail(std::string_view advice) const {
      throw_invalid_argument(place, "\"", text.substr(0, 100), "\": ", advice);
    }
  };

  /// Removes the leading digits from `text`, and returns their value, or `SIZE_MAX` if there are
  /// none.
  static std::size_t take_number(std::string_view& text) {
    const std::string digits(text.substr(0, text.find_first_not_of("0123456789")));
    text.remove_prefix(digits.size());
    return digits.empty() ? SIZE_MAX : std::strtoul(digits.c_str(), nullptr, 10);
  }

  static std::string key_of(fabric between, int ranks, const field& which) {
    return concat(fabric_names[static_cast<int>(between)], ".", ranks, ".", which.name);
  }

  /// Validates the entry's key, and returns the smallest value that the key allows.
  static std::size_t least_of(const entry& line) {
    if (line.key() == round_key) return 1;
    std::string_view rest = line.key().substr(line.key().find('.') + 1);
    const auto ranks =
        static_cast<int>(std::clamp<std::size_t>(take_number(rest), 1, most_island_ranks));
    for (const fabric between :
         {fabric::host, fabric::shared_gpu, fabric::gpu_links, fabric::pcie, fabric::host_memory}) {
      for (const field& next : fields) {
        const bool applies = between != fabric::host || next.member == &tuning::packet_limit;
        if (applies && line.key() == key_of(between, ranks, next)) return next.least;
      }
    }
    line.fail(
        "a key is network.round_bytes, host.RANKS.packet_limit, or one like "
        "gpu_links.8.packet_limit, with shared_gpu, pcie or host_memory, and with "
        "packet_lane_bytes, direct_lane_bytes or blocks");
  }

  void add(const entry& line) {
    const std::size_t value = line.bytes(least_of(line));
    if (value_or(line.key(), SIZE_MAX) != SIZE_MAX) line.fail("this key is set twice; keep one");
    values_ += concat(" ", line.key(), "=", value);
    fingerprint_ += digest(concat(value, line.key()));
  }

  std::size_t value_or(std::string_view key, std::size_t otherwise) const {
    const std::string start = concat(" ", key, "=");
    const std::size_t at = values_.find(start);
    return at == std::string::npos ? otherwise
                                   : std::strtoul(&values_[at + start.size()], nullptr, 10);
  }

  std::string values_;  ///< " key=value" for each entry. A map would take longer to compile.
  std::uint64_t fingerprint_ = 0;
};

}  // namespace plenum::detail
