#pragma once

#include <plenum/core/config.hpp>
#include <plenum/core/error.hpp>
#include <plenum/detail/bootstrap/rendezvous.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/secret.hpp>
#include <plenum/memory/region.hpp>
#include <plenum/transport/concepts.hpp>
#include <plenum/transport/detail/erased_network.hpp>
#include <plenum/transport/detail/stream_adapter.hpp>

#include <chrono>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace plenum::detail {

/// A peer's region to map: the peer's rank in the rendezvous, and where to store the result.
struct wanted_region {
  int rank;
  region* place;
};

/// What has kept a rank from a step of joining, if anything.
struct setup_problem {
  std::string text;
  int peer = -1;  ///< The rendezvous's number for the rank that is at fault, if that is another.
};

/// Gives all ranks the same `unreachable` error if any has a `problem`. `my_rank` is this rank's
/// number in the job.
PLENUM_DECL std::optional<error> find_problem(rendezvous& ranks, int my_rank,
                                              const setup_problem& problem);

/// Throws what `find_problem` finds.
PLENUM_DECL void agree_on_problem(rendezvous& ranks, int my_rank, const setup_problem& problem);

/// A type-erased mapping transport, for one exchange of regions.
class region_exchange {
 public:
  region_exchange(const region_exchange&) = delete;
  region_exchange& operator=(const region_exchange&) = delete;
  virtual ~region_exchange() = default;

  /// Writes a handle of `memory`, which peers can map for as long as this object lives.
  virtual void share(const region& memory, void* handle) = 0;
  virtual region map(const void* handle, std::chrono::duration<double> timeout) = 0;

  /// Collective. Shares `mine`, if any, and maps the `wanted` regions. If any rank fails, all
  /// throw.
  PLENUM_DECL void run(rendezvous& ranks, int my_rank, const region* mine,
                       const std::vector<wanted_region>& wanted,
                       std::chrono::duration<double> timeout);

 protected:
  region_exchange(std::string_view name, std::size_t handle_bytes)
      : name_(name), handle_bytes_(handle_bytes) {}

 private:
  std::string_view name_;
  std::size_t handle_bytes_;
};

template <mapping_transport Transport>
class region_exchange_of final : public region_exchange {
 public:
  explicit region_exchange_of(const secret& key)
      : region_exchange(Transport::name, sizeof(handle_type)) {
    if constexpr (requires { transport_.use_key(key); }) transport_.use_key(key);
  }

  void share(const region& memory, void* handle) override {
    store_as(handle, transport_.share(memory));
  }
  region map(const void* handle, std::chrono::duration<double> timeout) override {
    return transport_.map(load_as<handle_type>(handle), timeout);
  }

 private:
  using handle_type = typename Transport::handle;

  Transport transport_;
};

/// A type-erased transport. A mapping transport has `exchange`, which makes the object for one
/// exchange of regions. The others have `make_network`.
struct any_transport {
  std::string_view name;
  std::string_view obstacle = "does not reach";
  bool (*reaches)(const transport::endpoint&, const transport::endpoint&) = nullptr;
  std::unique_ptr<region_exchange> (*exchange)(const secret&) = nullptr;
  std::unique_ptr<erased_network> (*make_network)() = nullptr;

  /// Whether `errc::unreachable` from `open` or `meet` means that the next transport is to serve.
  bool may_decline = false;

  /// Collective. Opens `link`, and has it meet its peers. If it declines on any rank, all get the
  /// same error.
  PLENUM_DECL std::optional<error> connect(erased_network& link, rendezvous& ranks,
                                           const transport::context& job) const;

  template <class Transport>
  static constexpr any_transport of() {
    static_assert(
        mapping_transport<Transport> || message_transport<Transport> ||
            network_transport<Transport>,
        "plenum: each of a communicator's transports is a mapping_transport, a message_transport "
        "or a network_transport");
    any_transport erased{Transport::name};
    erased.reaches = [](const transport::endpoint& a, const transport::endpoint& b) {
      return Transport::reaches(a, b);
    };
    if constexpr (requires { Transport::obstacle; }) erased.obstacle = Transport::obstacle;
    if constexpr (mapping_transport<Transport>) {
      erased.exchange = [](const secret& key) -> std::unique_ptr<region_exchange> {
        return std::make_unique<region_exchange_of<Transport>>(key);
      };
    } else if constexpr (message_transport<Transport>) {
      erased.make_network = [] {
        return adapt_stream(std::unique_ptr<erased_stream>(new erased_stream_of<Transport>()));
      };
    } else if constexpr (network_transport<Transport>) {
      erased.make_network = [] {
        return std::unique_ptr<erased_network>(new erased_network_of<Transport>());
      };
      erased.may_decline = true;
    }
    return erased;
  }
};

template <class Space, class... Transports>
inline constexpr any_transport transports_of[] = {
    any_transport::of<typename implementation<Transports, Space>::type>()...};

}  // namespace plenum::detail

#if PLENUM_INCLUDE_HOST_IPP
#include <plenum/transport/detail/erased.ipp>
#endif
