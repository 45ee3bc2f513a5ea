#pragma once

#include <plenum/core/options.hpp>
#include <plenum/detail/util/text.hpp>

#include <optional>
#include <string>
#include <string_view>

namespace plenum::detail {

encryption chosen_encryption(const options& settings) {
  const std::string_view typed = setting("PLENUM_ENCRYPT");
  const std::string_view word = trim(unquote(typed));
  const bool is_always = lower_case(word) == "always";
  // `parse_switch` takes an empty value for "off", also in a second pair of quotes.
  const std::optional<bool> is_on = unquote(word).empty() || is_always ? true : parse_switch(word);
  if (!is_on) {
    throw_invalid_argument("PLENUM_ENCRYPT is \"", typed.substr(0, 100),
                           "\"; set it to 1 to encrypt TCP between machines, to 0 not to, or to "
                           "always to encrypt loopback too");
  }
  if (!*is_on || !settings.encrypt) return encryption::off;
  return is_always ? encryption::always : encryption::between_machines;
}

bool wants_gpu_direct(const options& settings) {
  const std::string_view typed = setting("PLENUM_GPU_DIRECT");
  const std::optional<bool> is_on = parse_switch(typed);
  if (!is_on) {
    throw_invalid_argument("PLENUM_GPU_DIRECT is \"", typed.substr(0, 100), "\"; set it to 0 or 1");
  }
  return *is_on || settings.gpu_direct;
}

std::optional<gpu_path> parse_gpu_path(std::string_view text) {
  const std::string word = lower_case(trim(unquote(text)).substr(0, 20));
  for (int path = 0; const char* const name : gpu_path_names) {
    if (word == lower_case(name)) return static_cast<gpu_path>(path);
    ++path;
  }
  return std::nullopt;
}

std::optional<gpu_path> chosen_peer_limit(const options& settings) {
  const std::string_view typed = setting("PLENUM_PEER_ACCESS");
  const std::optional<gpu_path> named = parse_gpu_path(typed);
  const std::optional<bool> is_on = typed.empty() || named ? true : parse_switch(typed);
  if (!is_on) {
    throw_invalid_argument("PLENUM_PEER_ACCESS is \"", typed.substr(0, 100),
                           "\"; set it to 0, to 1, or to the farthest path that may be used: LOC, "
                           "NVL, PIX, PXB, PHB or SYS");
  }
  if (!*is_on || !settings.peer_access) return std::nullopt;
  return named.value_or(settings.peer_access_limit);
}

void validate_timeout(const char* name, std::chrono::duration<double> timeout) {
  if (!(timeout.count() > 0)) {
    throw_invalid_argument(name, " must be positive; for no limit, pass a duration's max()");
  }
}

void validate(const options& settings, int ranks) {
  if (ranks < 1) throw_invalid_argument("a communicator needs at least one rank, not ", ranks);
  if (ranks > most_ranks) {
    throw_invalid_argument("a communicator has at most ", most_ranks, " ranks, not ", ranks);
  }
  validate_timeout("options.timeout", settings.timeout);
  chosen_encryption(settings);
  wants_gpu_direct(settings);
  chosen_peer_limit(settings);
  if (settings.min_blocks < 0) {
    throw_invalid_argument("options.min_blocks is ", settings.min_blocks, "; pass 0 or more");
  }
  if (settings.max_blocks < 0) {
    throw_invalid_argument("options.max_blocks is ", settings.max_blocks,
                           "; pass a positive limit, or 0 for none");
  }
  if (settings.scratch_bytes < least_scratch_bytes) {
    throw_invalid_argument("options.scratch_bytes is ", settings.scratch_bytes, "; pass at least ",
                           least_scratch_bytes);
  }
  if (settings.devices.size() > 1 && settings.devices.size() != static_cast<std::size_t>(ranks)) {
    throw_invalid_argument("options.devices names ", settings.devices.size(), " GPUs for ", ranks,
                           " ranks; name one for each rank, one for all, or none");
  }
}

}  // namespace plenum::detail
