#include "support/catch.hpp"

#include <plenum/core.hpp>

#include <array>
#include <list>
#include <span>
#include <string>
#include <vector>

using plenum::buffer_in;
using plenum::device_space;
using plenum::host_space;

namespace {

struct column {
  float* data() const;
  std::size_t size() const;
  std::size_t stride() const;
};

}  // namespace

static_assert(!plenum::contiguous_buffer<std::vector<bool>>);
static_assert(!plenum::contiguous_buffer<std::list<int>>);
static_assert(!plenum::contiguous_buffer<column>);

static_assert(buffer_in<std::span<int>, host_space> && buffer_in<std::span<int>, device_space>);
static_assert(!buffer_in<std::vector<int>, device_space> &&
              !buffer_in<std::array<int, 2>, device_space>);
static_assert(!buffer_in<plenum::buffer<int, device_space>, host_space>);
static_assert(!buffer_in<decltype(plenum::host_span(std::declval<int*>(), 1)), device_space>);
static_assert(!buffer_in<decltype(plenum::device_span(std::declval<int*>(), 1)), host_space>);

TEST_CASE("ranks may pass different kinds of container in one call") {
  using communicator = plenum::communicator<host_space, plenum::transport::p2p>;
  auto comms = plenum::make_local<communicator>(4);
  std::vector vector{1, 2};
  std::array array{10, 20};
  int plain[] = {100, 200};
  const int constants[] = {1000, 2000};
  plenum::buffer<int, host_space> buffer(comms[3], 2);
  plenum::group([&] {
    plenum::all_reduce(comms[0], vector);
    plenum::all_reduce(comms[1], array);
    plenum::all_reduce(comms[2], plain);
    plenum::all_reduce(comms[3], plenum::host_span(+constants, 2), buffer);
  });
  CHECK(vector == std::vector{1111, 2222});
  CHECK(array == std::array{1111, 2222});
  CHECK(plain[1] == 2222);
  CHECK(std::vector(buffer.begin(), buffer.end()) == vector);
}
