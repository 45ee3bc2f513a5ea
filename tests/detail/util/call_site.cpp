#include "support/catch.hpp"
#include "support/rig.hpp"

#include <plenum/core.hpp>

#include <functional>
#include <source_location>
#include <string>
#include <vector>

namespace call_sites {
namespace {

/// Where the flight record says that the last call was made.
std::string last_site(const rig::communicator& comm) {
  const std::string record = comm.flight_record();
  const std::size_t start = record.find("\n  ") + 1;
  const std::string entry = record.substr(start, record.find('\n', start) - start);
  return entry.substr(entry.rfind(' ') + 1);
}

std::string line(int number) { return "call_site.cpp:" + std::to_string(number); }

template <class... Options>
int forward_to_all_reduce(rig::communicator& comm, std::vector<int>& x, const Options&... options) {
  plenum::all_reduce(comm, x, options...);
  return __LINE__ - 1;
}

}  // namespace

#define NAMES_ITS_LINE(...) \
  __VA_ARGS__;              \
  CHECK(last_site(comm) == line(__LINE__))

TEST_CASE("a call records its file and line, whatever its options") {
  using namespace plenum;
  rig::communicator comm = std::move(make_local<rig::communicator>(1).front());
  std::vector<int> x(4);
  std::vector<int> y(4);
  const auto first = before(std::negate{});
  const auto last = after(std::negate{});
  const algorithm how = algorithm::direct;

  NAMES_ITS_LINE(all_reduce(comm, x));
  NAMES_ITS_LINE(all_reduce(comm, x, y));
  NAMES_ITS_LINE(all_reduce(comm, x, reproducible));
  NAMES_ITS_LINE(all_reduce(comm, x, y, sum, reproducible, how, first, last, async).wait());
  NAMES_ITS_LINE(all_reduce_value(comm, 1));
  NAMES_ITS_LINE(all_reduce_value(comm, 1, sum));
  NAMES_ITS_LINE(all_gather(comm, x, y, how));
  NAMES_ITS_LINE(all_to_all(comm, x, y, how));
  NAMES_ITS_LINE(reduce_scatter(comm, x, y, sum));
  NAMES_ITS_LINE(inclusive_scan(comm, x, y, sum));
  NAMES_ITS_LINE(exclusive_scan(comm, x, y, 0, sum));
  NAMES_ITS_LINE(barrier(comm));
  NAMES_ITS_LINE(barrier(comm, async).wait());
  NAMES_ITS_LINE(reduce(comm, x, y, 0, sum));
  NAMES_ITS_LINE(reduce_range(comm, x.begin(), x.end(), 0, sum));
  NAMES_ITS_LINE(inclusive_scan_range(comm, x.begin(), x.end(), y.begin()));
  NAMES_ITS_LINE(exclusive_scan_range(comm, x.begin(), x.end(), y.begin(), 0));
  NAMES_ITS_LINE(arg_max(comm, x.begin(), x.end()));
}

TEST_CASE("a wrapper's call names the wrapper, unless it passes a location") {
  rig::communicator comm = std::move(plenum::make_local<rig::communicator>(1).front());
  std::vector<int> x(4);
  const int in_wrapper = forward_to_all_reduce(comm, x, plenum::sum);
  CHECK(last_site(comm) == line(in_wrapper));
  NAMES_ITS_LINE(forward_to_all_reduce(comm, x, std::source_location::current(), plenum::sum));
}

#undef NAMES_ITS_LINE

}  // namespace call_sites
