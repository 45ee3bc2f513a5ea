#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/util/file.hpp>
#include <plenum/plan/detail/ir/program.hpp>
#include <plenum/plan/detail/parse/document.hpp>
#include <plenum/plan/detail/parse/reader.hpp>

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

namespace plenum {

class plan;

namespace detail {
inline const std::shared_ptr<const plan_program>& program_of(const plan& loaded);
}  // namespace detail

/// A collective as data, in the JSON format of MSCCL++: what each thread block of each rank does.
/// It suits any element type and size. It never changes, copies are cheap, and ranks may share one.
class plan {
 public:
  /// An empty plan, for which every other member throws `invalid_argument`.
  plan() = default;

  /// Reads and checks a file. Throws `invalid_argument`, which names it and the place in it.
  static plan load(const std::filesystem::path& path) {
    const std::string name = path.string();
    return parse(detail::read_file(name, detail::plan_limits::file_bytes, "the plan"), name);
  }

  /// The same for text, which messages call `source`.
  static plan parse(std::string_view text, std::string_view source = "the plan") {
    plan loaded;
    loaded.program_ = std::make_shared<const detail::plan_program>(detail::read_plan(text, source));
    return loaded;
  }

  /// Writes `to_string()` to a file, which is replaced whole or not at all. Throws `system`.
  void save(const std::filesystem::path& path) const {
    const std::string& text = to_string();
    const std::string draft = detail::concat(path.string(), ".", getpid(), ".", gettid());
    std::FILE* const file = std::fopen(draft.c_str(), "wbe");
    if (file == nullptr) detail::throw_errno("cannot write the plan ", path.string());
    const bool is_whole = std::fwrite(text.data(), 1, text.size(), file) == text.size();
    if (std::fclose(file) == 0 && is_whole && std::rename(draft.c_str(), path.c_str()) == 0) return;
    const int cause = errno;
    std::remove(draft.c_str());
    errno = cause;
    detail::throw_errno("cannot write the plan ", path.string());
  }

  /// Its JSON, with all that it was loaded from.
  const std::string& to_string() const { return program().text; }

  /// Its label.
  const std::string& name() const { return program().name; }

  /// What it says it computes, such as "allreduce".
  const std::string& collective() const { return program().collective_name; }

  /// The size of the communicators that it runs on.
  int ranks() const { return program().ranks(); }

  /// The most thread blocks that a rank has.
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
  if (!loaded.program_)
    throw_invalid_argument("the plan is empty; make one with plan::load or a plan_builder");
  return loaded.program_;
}

}  // namespace detail
}  // namespace plenum
