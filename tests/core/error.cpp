#include "support/catch.hpp"

#include <plenum/core/error.hpp>

#include <numeric>
#include <string>
#include <system_error>
#include <type_traits>
#include <vector>

static_assert(std::is_base_of_v<std::system_error, plenum::error>);
static_assert(std::is_nothrow_copy_constructible_v<plenum::error>);

TEST_CASE("an error keeps its code, message and ranks") {
  const plenum::error failure(plenum::errc::timeout, "too late", {1, 3});
  CHECK(failure.code() == plenum::errc::timeout);
  CHECK(failure.code() != plenum::errc::aborted);
  CHECK(failure.what() == std::string("too late"));
  CHECK(failure.ranks() == std::vector{1, 3});
}

TEST_CASE("codes compare across copies of the category, but not with others") {
  const plenum::detail::error_category copy;
  const int value = static_cast<int>(plenum::errc::mismatch);
  CHECK(std::error_code(value, copy) == plenum::errc::mismatch);
  CHECK(std::error_code(value, std::generic_category()) != plenum::errc::mismatch);
}

TEST_CASE("a long list of ranks is cut short") {
  std::vector<int> ranks(1000);
  std::iota(ranks.begin(), ranks.end(), 0);
  CHECK(plenum::detail::name_ranks({7}) == "rank 7");
  CHECK(plenum::detail::name_ranks(ranks).ends_with("14, 15 and 984 more"));
}
