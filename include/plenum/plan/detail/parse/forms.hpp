#pragma once

#include <plenum/plan/detail/ir/instruction.hpp>

#include <algorithm>
#include <cstddef>
#include <string_view>

namespace plenum::detail {

/// The operands that an operation accepts, one letter for each: `L` is local, `R` is remote and `G`
/// is a switch group. Lower case means packets. A letter followed by `*` may occur any number of
/// times, including zero.
struct operand_pattern {
  std::string_view letters;

  constexpr bool repeats() const { return letters.ends_with('*'); }
  constexpr std::size_t least() const { return letters.size() - (repeats() ? 2 : 0); }
  constexpr bool allows(std::size_t count) const {
    return count == least() || (repeats() && count > least());
  }
  constexpr char at(std::size_t index) const { return letters[std::min(index, least())]; }

  constexpr bool matches(std::string_view found) const {
    for (std::size_t i = 0; allows(found.size()) && i < found.size(); ++i) {
      if (found[i] != at(i)) return false;
    }
    return allows(found.size());
  }
};

/// The syntax of an operation that moves data over one type of channel.
struct data_form {
  enum class action { fans_out, pairs, folds };
  enum class suffix { none, signal, signal_and_flush };

  std::string_view name;
  std::string_view channel;
  operand_pattern sources;
  operand_pattern destinations;
  action kind = action::fans_out;
  suffix then = suffix::none;
};

inline constexpr data_form data_forms[] = {
    {"copy", "none", {"L"}, {"L"}},
    {"put", "memory", {"LL*"}, {"RR*"}, data_form::action::pairs},
    {"get", "memory", {"RR*"}, {"LL*"}, data_form::action::pairs},
    {"put", "port", {"LL*"}, {"RR*"}, data_form::action::pairs},
    {"pws", "port", {"LL*"}, {"RR*"}, data_form::action::pairs, data_form::suffix::signal},
    {"pwsf",
     "port",
     {"LL*"},
     {"RR*"},
     data_form::action::pairs,
     data_form::suffix::signal_and_flush},
    {"re", "none", {"LL*"}, {"L"}, data_form::action::folds},
    {"res", "memory", {"LL*"}, {"LR*"}, data_form::action::folds},
    {"rre", "memory", {"LR*"}, {"L"}, data_form::action::folds},
    {"rres", "memory", {"LR*"}, {"LR*"}, data_form::action::folds},
    {"cpkt", "none", {"L"}, {"l"}},
    {"upkt", "none", {"l"}, {"L"}},
    {"ppkt", "memory", {"LL*"}, {"rr*"}, data_form::action::pairs},
    {"ppkt", "port", {"ll*"}, {"rr*"}, data_form::action::pairs},
    {"rppkt", "memory", {"l"}, {"rr*"}},
    {"rppkt", "port", {"l"}, {"rr*"}},
    {"repkt", "none", {"Ll*"}, {"L"}, data_form::action::folds},
    {"respkt", "memory", {"Ll*"}, {"Lr*"}, data_form::action::folds},
    {"recpkt", "none", {"Ll*"}, {"Ll"}, data_form::action::folds},
    {"recspkt", "memory", {"Ll*"}, {"Llr*"}, data_form::action::folds},
    {"glres", "switch", {"G"}, {"G"}, data_form::action::folds},
    {"gstore", "switch", {"L"}, {"G"}},
    {"gstorepkt", "switch", {"l"}, {"g"}},
};

/// A synchronizing operation. Relaxed signals and waits are executed as ordered ones.
struct counter_form {
  std::string_view name;
  plan_verb verb;
};

inline constexpr counter_form counter_forms[] = {
    {"signal", plan_verb::signal},       {"rlxsignal", plan_verb::signal},
    {"wait", plan_verb::wait},           {"rlxwait", plan_verb::wait},
    {"flush", plan_verb::flush},         {"barrier", plan_verb::barrier},
    {"sem_release", plan_verb::release}, {"sem_acquire", plan_verb::acquire},
};

/// The format's names for buffers, indexed by `plan_area`.
inline constexpr std::string_view buffer_names[] = {"i", "o", "s"};

}  // namespace plenum::detail
