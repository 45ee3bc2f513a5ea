#pragma once

#include "support/host_job.hpp"

#include <chrono>
#include <cstddef>
#include <numeric>
#include <vector>

namespace message_tests {

using namespace std::chrono_literals;
using plenum::any_source;
using plenum::any_tag;
using plenum::async;
using plenum::errc;
using plenum::request;
using plenum::tag;
using rig::common;
using rig::expect;
using rig::host_rank;
using ints = std::vector<int>;

inline ints counting_from(int first, std::size_t count) {
  ints values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

inline int other(const host_rank& comm) { return 1 - comm.rank(); }

}  // namespace message_tests
