#pragma once

// The lists by which NCCL's variables pick devices. Entries are prefixes of names, or after `=`
// exact names. A leading `^` makes it a list of those to exclude.

#include <plenum/detail/util/text.hpp>

#include <algorithm>
#include <cstddef>
#include <string_view>

namespace plenum::detail::nccl {

inline bool names(std::string_view entry, bool is_exact, std::string_view name) {
  return is_exact ? name == entry : name.starts_with(entry);
}

/// Whether `list` allows the device that `matches(entry, is_exact)` recognises.
template <class Matches>
bool list_admits(std::string_view list, const Matches& matches) {
  const auto strip = [&](char mark) {
    const bool is_marked = list.starts_with(mark);
    if (is_marked) list = trim(list.substr(1));
    return is_marked;
  };
  const bool excludes = strip('^');
  const bool is_exact = strip('=');
  for (std::size_t start = 0, end = 0; start < list.size(); start = end + 1) {
    end = std::min(list.find(',', start), list.size());
    const std::string_view entry = trim(list.substr(start, end - start));
    if (!entry.empty() && matches(entry, is_exact)) return !excludes;
  }
  return excludes;
}

}  // namespace plenum::detail::nccl
