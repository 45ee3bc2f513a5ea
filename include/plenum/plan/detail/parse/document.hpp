#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/plan/detail/ir/instruction.hpp>

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace plenum::detail {

struct plan_limits {
  static constexpr std::size_t file_bytes = 64 * mebibyte;
  static constexpr int nesting = 32;
  static constexpr std::size_t ranks = 1024;
  static constexpr std::size_t blocks = most_plan_blocks;
  static constexpr std::size_t counters = 65'536;  ///< For each kind of list on a rank.
  static constexpr std::uint64_t chunks = std::uint64_t{1} << 20;
  static constexpr std::uint64_t alignment = mebibyte;
  static constexpr std::uint64_t unit_bytes = std::uint64_t{1} << 31;
};

/// Checked before parsing, because nlohmann-json would allocate memory for every level of nesting.
inline bool nests_too_deeply(std::string_view text) {
  std::ptrdiff_t depth = 0;
  bool in_string = false;
  for (std::size_t i = 0; i < text.size() && depth <= plan_limits::nesting; ++i) {
    const char next = text[i];
    if (next == '"') in_string = !in_string;
    if (in_string && next == '\\') ++i;
    if (!in_string && (next == '[' || next == '{')) ++depth;
    if (!in_string && (next == ']' || next == '}')) --depth;
  }
  return depth > plan_limits::nesting;
}

inline nlohmann::json parse_document(std::string_view text, std::string_view source) {
  if (text.size() > plan_limits::file_bytes) {
    throw_invalid_argument(source, ": a plan has at most ", plan_limits::file_bytes / mebibyte,
                           " MiB; save it without indentation");
  }
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    throw_invalid_argument(source, ": the text is UTF-16; save it as UTF-8");
  }
  if (nests_too_deeply(text)) {
    throw_invalid_argument(source, ": the text nests more than ", plan_limits::nesting,
                           " deep, so it is no plan");
  }
  try {
    return nlohmann::json::parse(text);
  } catch (const nlohmann::json::exception& cause) {
    const std::string_view reason = cause.what();
    throw_invalid_argument(source,
                           ": the text is not JSON: ", reason.substr(reason.find(' ') + 1, 300));
  }
}

/// A JSON value with checked accessors, whose errors give the path to the value. A node points to
/// its parent, so it must not outlive it.
class plan_node {
 public:
  plan_node(const nlohmann::json& root, std::string_view source) : value_(&root), key_(source) {}

  template <class... Parts>
  [[noreturn]] void fail(const Parts&... parts) const {
    throw_invalid_argument(place(), parent_ == nullptr ? "" : ": ", parts...);
  }

  bool has(std::string_view key) const { return value_->contains(key); }

  plan_node operator[](std::string_view key) const& {
    if (!value_->is_object()) fail("this must be an object, but is ", shown());
    if (!has(key)) fail("\"", key, "\" is missing");
    return {*value_->find(key), this, key, 0};
  }
  void operator[](std::string_view key) const&& = delete;

  /// Calls `visit(item, index)` for each item of the list `key`, and returns the number of items.
  template <class Visit>
  std::size_t each(std::string_view key, std::size_t most, const Visit& visit) const {
    const plan_node list = (*this)[key];
    const std::size_t count = list.length(most);
    for (std::size_t i = 0; i < count; ++i) visit(plan_node((*list.value_)[i], &list, {}, i), i);
    return count;
  }

  std::size_t length(std::size_t most) const {
    if (!value_->is_array()) fail("this must be a list, but is ", shown());
    if (value_->size() > most) fail("there are ", value_->size(), ", and the limit is ", most);
    return value_->size();
  }

  std::uint64_t number(std::uint64_t least, std::uint64_t most) const {
    const bool is_whole = value_->is_number_unsigned();
    const std::uint64_t found = is_whole ? value_->get<std::uint64_t>() : 0;
    if (is_whole && found >= least && found <= most) return found;
    if (least == most) fail("this must be ", least, ", but is ", shown());
    fail("this must be a whole number from ", least, " to ", most, ", but is ", shown());
  }

  std::uint64_t number_or(std::string_view key, std::uint64_t otherwise, std::uint64_t least,
                          std::uint64_t most) const {
    return has(key) ? (*this)[key].number(least, most) : otherwise;
  }

  /// Reads an index into a list of `count` items, which error messages call `things`.
  std::size_t index(std::size_t count, std::string_view things) const {
    if (value_->is_number_unsigned() && value_->get<std::uint64_t>() >= count) {
      fail("there is no number ", shown(), " among the ", count, " ", things);
    }
    return number(0, count == 0 ? 0 : count - 1);
  }

  bool flag() const {
    if (!value_->is_boolean()) fail("this must be true or false, but is ", shown());
    return value_->get<bool>();
  }

  const std::string& text() const {
    if (!value_->is_string()) fail("this must be a string, but is ", shown());
    return value_->get_ref<const std::string&>();
  }

  /// Reads a string that must be one of `words`, and returns its index.
  std::size_t choice(std::span<const std::string_view> words) const {
    const auto found = std::ranges::find(words, text());
    if (found != words.end()) return static_cast<std::size_t>(found - words.begin());
    std::string all;
    for (const std::string_view word : words) {
      all += concat(all.empty() ? "\"" : ", \"", word, "\"");
    }
    fail("this must be one of ", all, ", but is ", shown());
  }

  std::string shown() const {
    if (value_->is_structured()) return value_->is_array() ? "a list" : "an object";
    return value_->dump(-1, ' ', true).substr(0, 60);
  }

 private:
  plan_node(const nlohmann::json& value, const plan_node* parent, std::string_view key,
            std::size_t index)
      : value_(&value), parent_(parent), key_(key), index_(index) {}

  std::string place() const {
    std::string path;
    const plan_node* next = this;
    for (; next->parent_ != nullptr; next = next->parent_) {
      path.insert(0, next->key_.empty() ? concat("[", next->index_, "]") : concat(".", next->key_));
    }
    return concat(next->key_, ": ", path.erase(0, 1));
  }

  const nlohmann::json* value_;
  const plan_node* parent_ = nullptr;
  std::string_view key_;  ///< For the root, the name of the plan's source.
  std::size_t index_ = 0;
};

}  // namespace plenum::detail
