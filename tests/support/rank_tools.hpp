#pragma once

// What a rank of any layout needs for a test in either space.

#include "support/job.hpp"
#include "support/rig.hpp"
#include "support/transports.hpp"

#if defined(__CUDACC__)
#include <plenum/channel/detail/space_traits.cuh>
#include <plenum/plenum.cuh>
#else
#include <plenum/channel/detail/space_traits.hpp>
#endif

#include <functional>
#include <memory>
#include <ostream>
#include <string>
#include <vector>

namespace rig {

using whole = communicator_of<space>;

struct rank_tools {
  whole& comm;
  common& shared;
#if defined(__CUDACC__)
  std::shared_ptr<CUstream_st> stream = plenum::detail::make_stream();

  void finish() const { comm.synchronize(stream); }
#else
  void finish() const { plenum::detail::access::state(comm)->error_state().throw_if_failed(); }
#endif

  /// `image` in a `plenum::buffer`, or else in memory that other processes cannot map.
  std::shared_ptr<std::byte> copy_of(const bytes& image, bool in_buffer) const {
    if (!in_buffer) {
      return plenum::detail::space_traits<space>::upload(*plenum::detail::access::state(comm),
                                                         image)
          .memory;
    }
    const auto owner = std::make_shared<plenum::buffer<std::byte, space>>(comm, image.size());
    transfer(owner->data(), image.data(), image.size());
    return {owner, owner->data()};
  }
};

struct layout {
  std::string places;  ///< As for `run_job`.
  bool peer_access = true;

  bool is_one_host() const { return places.find('b') == std::string::npos; }

  std::vector<outcome> run(const std::function<void(rank_tools&)>& body) const {
    plenum::options options = job_options();
    options.peer_access = peer_access;
    return run_job<whole>(places, options, [&](whole& comm, common& shared) {
      rank_tools mine{comm, shared};
      body(mine);
    });
  }

  friend std::ostream& operator<<(std::ostream& out, const layout& self) {
    return out << self.places << (self.peer_access ? "" : " without peer access");
  }
};

/// The layouts to test. A process takes a second to start CUDA, so the device replaces `on_host`
/// with one mixed layout. It also repeats the first layout without peer access.
inline std::vector<layout> layouts(const std::vector<std::string>& everywhere,
                                   const std::vector<std::string>& on_host) {
  std::vector<layout> all;
  for (const auto& some :
       {everywhere, on_device ? std::vector<std::string>{"a0 a0 b1"} : on_host}) {
    for (const std::string& next : some) all.push_back({next});
  }
  if (on_device) all.push_back({everywhere.front(), false});
  return all;
}

}  // namespace rig
