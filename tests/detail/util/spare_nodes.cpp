#include "support/catch.hpp"

#include <plenum/detail/util/spare_nodes.hpp>

#include <list>

TEST_CASE("a node that leaves one list serves the next value of another") {
  plenum::detail::spare_nodes<int> nodes;
  std::list<int> first;
  std::list<int> second{1};
  nodes.push_back(first, 2);
  const auto middle = nodes.push_back(first, 3);
  nodes.push_back(first, 4);
  const int* const address = &*middle;

  nodes.erase(first, middle);
  CHECK(&*nodes.push_back(second, 5) == address);
  CHECK(*nodes.push_back(second, 6) == 6);
  CHECK(first == std::list{2, 4});
  CHECK(second == std::list{1, 5, 6});
}
