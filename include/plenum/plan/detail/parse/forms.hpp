#pragma once

#include <plenum/plan/detail/ir/instruction.hpp>

#include <algorithm>
#include <cstddef>
#include <string_view>

namespace plenum::detail {

/// What an operation's operands may be, a letter each: `L` local, `R` remote and `G` a switch
/// group, or the same in lower case for packets. Before a `*`, a letter repeats any number of
/// times.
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

/// An operation that moves data, over one kind of channel.
struct data_form {
  enum class manner { fans_out, pairs, folds };
  enum class sequel { none, signal, signal_and_flush };

  std::string_view name;
  std::string_view channel;
  operand_pattern sources;
  operand_pattern destinations;
  manner does = manner::fans_out;
  sequel then = sequel::none;
};

inline constexpr data_form data_forms[] = {
    {"copy", "none", {"L"}, {"L"}},
    {"put", "memory", {"LL*"}, {"RR*"}, data_form::manner::pairs},
    {"get", "memory", {"RR*"}, {"LL*"}, data_form::manner::pairs},
    {"put", "port", {"LL*"}, {"RR*"}, data_form::manner::pairs},
    {"pws", "port", {"LL*"}, {"RR*"}, data_form::manner::pairs, data_form::sequel::signal},
    {"pwsf",
     "port",
     {"LL*"},
     {"RR*"},
     data_form::manner::pairs,
     data_form::sequel::signal_and_flush},
    {"re", "none", {"LL*"}, {"L"}, data_form::manner::folds},
    {"res", "memory", {"LL*"}, {"LR*"}, data_form::manner::folds},
    {"rre", "memory", {"LR*"}, {"L"}, data_form::manner::folds},
    {"rres", "memory", {"LR*"}, {"LR*"}, data_form::manner::folds},
    {"cpkt", "none", {"L"}, {"l"}},
    {"upkt", "none", {"l"}, {"L"}},
    {"ppkt", "memory", {"LL*"}, {"rr*"}, data_form::manner::pairs},
    {"ppkt", "port", {"ll*"}, {"rr*"}, data_form::manner::pairs},
    {"rppkt", "memory", {"l"}, {"rr*"}},
    {"rppkt", "port", {"l"}, {"rr*"}},
    {"repkt", "none", {"Ll*"}, {"L"}, data_form::manner::folds},
    {"respkt", "memory", {"Ll*"}, {"Lr*"}, data_form::manner::folds},
    {"recpkt", "none", {"Ll*"}, {"Ll"}, data_form::manner::folds},
    {"recspkt", "memory", {"Ll*"}, {"Llr*"}, data_form::manner::folds},
    {"glres", "switch", {"G"}, {"G"}, data_form::manner::folds},
    {"gstore", "switch", {"L"}, {"G"}},
    {"gstorepkt", "switch", {"l"}, {"g"}},
};

/// An operation on counters. Relaxed signals and waits are run as ordered ones.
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

/// By `plan_fold`.
inline constexpr std::string_view fold_names[] = {"sum", "min", "max"};

/// By `plan_area`.
inline constexpr std::string_view buffer_names[] = {"i", "o", "s"};

}  // namespace plenum::detail
