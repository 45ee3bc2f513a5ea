#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/util/file.hpp>
#include <plenum/plan/checked_plan.hpp>
#include <plenum/plan/detail/parse/document.hpp>
#include <plenum/plan/detail/parse/reader.hpp>

#include <unistd.h>

#include <cerrno>
#include <cstdio>

namespace plenum {

plan plan::load(const std::filesystem::path& path) {
  const std::string name = path.string();
  return parse(detail::read_file(name, detail::plan_limits::file_bytes, "the plan"), name);
}

plan plan::parse(std::string_view text, std::string_view source) {
  plan loaded;
  loaded.program_ = std::make_shared<const detail::plan_program>(detail::read_plan(text, source));
  return loaded;
}

void plan::save(const std::filesystem::path& path) const {
  const std::string& text = to_string();
  const std::string temporary = detail::concat(path.string(), ".", getpid(), ".", gettid());
  std::FILE* const file = std::fopen(temporary.c_str(), "wbe");
  if (file == nullptr) detail::throw_errno("cannot write the plan ", path.string());
  const bool is_whole = std::fwrite(text.data(), 1, text.size(), file) == text.size();
  if (std::fclose(file) == 0 && is_whole && std::rename(temporary.c_str(), path.c_str()) == 0) {
    return;
  }
  const int cause = errno;
  std::remove(temporary.c_str());
  errno = cause;
  detail::throw_errno("cannot write the plan ", path.string());
}

}  // namespace plenum
