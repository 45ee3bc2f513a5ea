#pragma once

#include <plenum/detail/util/text.hpp>

#include <algorithm>
#include <filesystem>
#include <string_view>
#include <vector>

/// The plan files in the folder that `PLENUM_TEST_PLANS` names, or in a subfolder of it, sorted.
inline std::vector<std::filesystem::path> corpus(std::string_view subfolder = {}) {
  std::vector<std::filesystem::path> files;
  const std::filesystem::path folder(plenum::detail::setting("PLENUM_TEST_PLANS"));
  for (const auto& entry : std::filesystem::directory_iterator(folder / subfolder)) {
    if (entry.path().extension() == ".json") files.push_back(entry.path());
  }
  std::ranges::sort(files);
  return files;
}
