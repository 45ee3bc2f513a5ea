#pragma once

#include <plenum/core/config.hpp>
#include <plenum/core/error.hpp>
#include <plenum/plan/detail/ir/program.hpp>

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

namespace plenum {

class plan;

namespace detail {
inline const std::shared_ptr<const plan_program>& program_of(const plan& loaded);
}  // namespace detail

/// A collective algorithm in the JSON format of MSCCL++: a list of operations for each thread block
/// of each rank. A plan works with any element type and message size. It is immutable and cheap to
/// copy, and ranks may share one.
class plan {
 public:
  /// Constructs an empty plan. Every other member of an empty plan throws `invalid_argument`.
  plan() = default;

  /// Reads and checks a plan file. Throws `invalid_argument` with the name of the file and the JSON
  /// path of the fault.
  PLENUM_DECL static plan load(const std::filesystem::path& path);

  /// Like `load`, but from JSON text. Error messages use `source` in place of a file name.
  PLENUM_DECL static plan parse(std::string_view text, std::string_view source = "the plan");

  /// Writes `to_string()` to a file, which is replaced atomically. Throws `system` on failure.
  PLENUM_DECL void save(const std::filesystem::path& path) const;

  /// The plan as JSON, including any keys that plenum does not know.
  const std::string& to_string() const { return program().text; }

  /// The value of the plan's "name" key.
  const std::string& name() const { return program().name; }

  /// The collective that the plan claims to compute, such as "allreduce".
  const std::string& collective() const { return program().collective_name; }

  /// The number of ranks that a communicator must have to run the plan.
  int ranks() const { return program().ranks(); }

  /// The largest number of thread blocks on any rank.
  int blocks() const { return static_cast<int>(program().most_blocks); }

  /// Whether input and output overlap.
  bool in_place() const { return program().is_in_place; }

 private:
  friend const std::shared_ptr<const detail::plan_program>& detail::program_of(const plan& loaded);

  const detail::plan_program& program() const { return *detail::program_of(*this); }

  std::shared_ptr<const detail::plan_program> program_;
};

namespace detail {

inline const std::shared_ptr<const plan_program>& program_of(const plan& loaded) {
  if (!loaded.program_) {
    throw_invalid_argument("the plan is empty; make one with plan::load or a plan_builder");
  }
  return loaded.program_;
}

}  // namespace detail
}  // namespace plenum

#if PLENUM_INCLUDE_HOST_IPP
#include <plenum/plan/checked_plan.ipp>
#endif
