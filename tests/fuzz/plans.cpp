#include "fuzz/target.hpp"
#include "plan/own_plans.hpp"

#include <plenum/plan/verify.hpp>

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace {

void load(std::string_view text) {
  may_be_refused([&] {
    const plenum::plan plan = plenum::plan::parse(text);
    require(plenum::plan::parse(plan.to_string()).to_string() == plan.to_string(),
            "a plan survives being saved");
    plenum::detail::verify_within(*plenum::detail::program_of(plan), 300'000);
  });
}

/// A sound plan, and where its values begin.
struct original {
  explicit original(const plenum::plan& plan) : text(plan.to_string()) {
    for (std::size_t i = 1; i < text.size(); ++i) {
      const bool follows_key = text[i - 1] == ':' && text[i] != '[' && text[i] != '{';
      if (follows_key || (text[i - 1] == '[' && text[i] >= '0' && text[i] <= '9')) {
        values.push_back(i);
      }
    }
  }

  std::string_view value(std::size_t number) const {
    const std::size_t start = values[number % values.size()];
    return std::string_view(text).substr(start, text.find_first_of(",]}", start) - start);
  }

  std::string text;
  std::vector<std::size_t> values;
};

std::vector<original> originals() {
  std::vector<original> all;
  for (const auto& plans : {own_plans::over_memory(2), own_plans::over_ports(2)}) {
    for (const plenum::plan& next : plans) all.emplace_back(next);
  }
  return all;
}

}  // namespace

void examine(std::string_view input) {
  load(input);
  if (input.empty()) return;

  // No fuzzer finds a whole plan, so the input also replaces values in a sound one, each with
  // another of its values or with a telling one.
  static const std::vector<original> sound = originals();
  constexpr std::string_view telling[] = {"0",          "1",          "2",
                                          "-1",         "64",         "1024",
                                          "1048576",    "2147483648", "18446744073709551615",
                                          "0.5",        "null",       "[]",
                                          "{}",         "true",       "false",
                                          "\"pws\"",    "\"rppkt\"",  "\"recspkt\"",
                                          "\"gstore\"", "\"get\"",    "\"pipeline\"",
                                          "\"mine\""};
  const auto byte = [&](std::size_t i) -> std::size_t {
    return static_cast<unsigned char>(input[i]);
  };
  const original& plan = sound[byte(0) % sound.size()];
  std::vector<std::string_view> changed(plan.values.size());
  for (std::size_t i = 1; i + 2 < input.size() && i < 25; i += 3) {
    const std::size_t choice = byte(i + 2);
    changed[(byte(i) * 256 + byte(i + 1)) % changed.size()] =
        choice < 128 ? telling[choice % std::size(telling)] : plan.value(choice * 3);
  }
  std::string text;
  std::size_t done = 0;
  for (std::size_t i = 0; i < changed.size(); ++i) {
    if (changed[i].empty()) continue;
    text.append(plan.text, done, plan.values[i] - done).append(changed[i]);
    done = plan.values[i] + plan.value(i).size();
  }
  load(text.append(plan.text, done));
}
