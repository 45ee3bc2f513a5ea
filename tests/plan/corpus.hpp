#pragma once

#include <plenum/detail/util/text.hpp>

#include <algorithm>
#include <filesystem>
#include <string_view>
#include <vector>

/// The plans in the folder `PLENUM_TEST_PLANS`, or in one below it.
inline std::vector<std::filesystem::path> corpus(std::string_view below = {}) {
  std::vector<std::filesystem::path> files;
  const std::filesystem::path folder(plenum::detail::setting("PLENUM_TEST_PLANS"));
  for (const auto& entry : std::filesystem::directory_iterator(folder / below)) {
    if (entry.path().extension() == ".json") files.push_back(entry.path());
  }
  std::ranges::sort(files);
  return files;
}
