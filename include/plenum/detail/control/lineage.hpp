#pragma once

#include <memory>
#include <vector>

namespace plenum::detail {

class island;

/// How a new communicator descends from another.
struct lineage {
  enum class kind { split, shrink, grow };

  kind made_by;
  island& parent;

  /// For `split` and `shrink`, the parent's number for each new rank.
  std::vector<int> ranks = {};

  /// Receives the new island.
  std::weak_ptr<island> child = {};
};

}  // namespace plenum::detail
