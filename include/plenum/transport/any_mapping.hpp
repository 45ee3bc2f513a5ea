#pragma once

#include <plenum/bootstrap/rendezvous.hpp>
#include <plenum/core/table.hpp>
#include <plenum/memory/region.hpp>
#include <plenum/transport/concepts.hpp>

#include <cstddef>
#include <string_view>
#include <vector>

namespace plenum::detail {

/// A mapping transport without its type. It only sets up memory, so no data passes through here.
class any_mapping {
 public:
  any_mapping() = default;
  any_mapping(const any_mapping&) = delete;
  any_mapping& operator=(const any_mapping&) = delete;
  virtual ~any_mapping() = default;

  virtual std::string_view name() const noexcept = 0;
  virtual bool reaches(const transport::endpoint& a, const transport::endpoint& b) = 0;

  /// Offers `mine` to all ranks, and maps what `peers` offer into their places in `all`.
  virtual void exchange(rendezvous& ranks, const region& mine, const std::vector<int>& peers,
                        table<region>& all) = 0;
};

template <mapping_transport Transport>
class mapping_of final : public any_mapping {
 public:
  std::string_view name() const noexcept override { return Transport::name; }

  bool reaches(const transport::endpoint& a, const transport::endpoint& b) override {
    return transport_.reaches(a, b);
  }

  void exchange(rendezvous& ranks, const region& mine, const std::vector<int>& peers,
                table<region>& all) override {
    const auto handles = ranks.all_gather(transport_.share(mine));
    for (const int peer : peers) {
      all[peer] = transport_.map(handles[peer]);
    }
    ranks.barrier();
  }

 private:
  Transport transport_;
};

}  // namespace plenum::detail
