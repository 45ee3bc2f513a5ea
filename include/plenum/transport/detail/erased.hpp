#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/bootstrap/rendezvous.hpp>
#include <plenum/detail/util/secret.hpp>
#include <plenum/detail/util/table.hpp>
#include <plenum/memory/region.hpp>
#include <plenum/transport/concepts.hpp>

#include <chrono>
#include <cstddef>
#include <exception>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

namespace plenum::detail {

/// An open message transport without its type.
class open_transport {
 public:
  open_transport() = default;
  open_transport(const open_transport&) = delete;
  open_transport& operator=(const open_transport&) = delete;
  virtual ~open_transport() = default;

  virtual std::size_t send(int peer, std::span<const std::byte> data) = 0;
  virtual std::size_t receive(int peer, std::span<std::byte> data) = 0;
  virtual void wait(std::chrono::nanoseconds limit) = 0;
};

template <message_transport Transport>
class open_transport_of final : public open_transport {
 public:
  open_transport_of(rendezvous& ranks, const transport::context& job) {
    const auto addresses = ranks.all_gather(transport_.open(job));
    transport_.meet(std::span(addresses.begin(), addresses.end()));
  }

  std::size_t send(int peer, std::span<const std::byte> data) override {
    return transport_.send(peer, data);
  }
  std::size_t receive(int peer, std::span<std::byte> data) override {
    return transport_.receive(peer, data);
  }

  void wait(std::chrono::nanoseconds limit) override {
    if constexpr (requires { transport_.wait(limit); }) {
      transport_.wait(limit);
    } else {
      std::this_thread::sleep_for(limit / 100);
    }
  }

 private:
  Transport transport_;
};

/// An exchange of regions: whose to map, by their numbers in the rendezvous, and where to put them.
struct wanted_region {
  int rank;
  region* place;
};

/// Throws `unreachable` on all ranks if any has a `problem`.
inline void agree_on_problem(rendezvous& ranks, const std::string& problem) {
  if (ranks.all_agree(problem.empty())) return;
  struct note {
    char text[rendezvous::most_bytes];
  } mine{};
  problem.copy(mine.text, sizeof(mine.text) - 1);
  for (const note& theirs : ranks.all_gather(mine)) {
    if (theirs.text[0] != '\0') throw error(errc::unreachable, theirs.text);
  }
}

template <class Transport>
void exchange_regions(rendezvous& ranks, int my_name, const secret& key, const region& mine,
                      const std::vector<wanted_region>& wanted,
                      std::chrono::duration<double> timeout) {
  Transport link;
  if constexpr (requires { link.use_key(key); }) link.use_key(key);
  std::string problem;
  const auto attempt = [&](const auto& step) {
    try {
      step();
    } catch (const std::exception& cause) {
      problem = concat("rank ", my_name, " cannot share memory over ", Transport::name, ": ",
                       cause.what());
    }
  };

  struct offer {
    typename Transport::handle handle;
    bool is_made;
  } offered{};
  if (!wanted.empty()) attempt([&] { offered = {link.share(mine), true}; });
  const table<offer> offers = ranks.all_gather(offered);
  attempt([&] {
    for (const auto [rank, place] : wanted) {
      if (offers[rank].is_made) *place = link.map(offers[rank].handle, timeout);
    }
  });
  agree_on_problem(ranks, problem);
}

/// A transport of either kind without its type. It has `exchange` or `open`.
struct any_transport {
  std::string_view name;
  std::string_view obstacle = "does not reach";
  bool (*reaches)(const transport::endpoint&, const transport::endpoint&) = nullptr;
  void (*exchange)(rendezvous&, int, const secret&, const region&,
                   const std::vector<wanted_region>&, std::chrono::duration<double>) = nullptr;
  std::unique_ptr<open_transport> (*open)(rendezvous&, const transport::context&) = nullptr;

  template <class Transport>
  static constexpr any_transport of() {
    static_assert(mapping_transport<Transport> || message_transport<Transport>,
                  "plenum: each of a communicator's transports is a mapping_transport or a "
                  "message_transport");
    any_transport erased{Transport::name};
    erased.reaches = [](const transport::endpoint& a, const transport::endpoint& b) {
      return Transport::reaches(a, b);
    };
    if constexpr (requires { Transport::obstacle; }) erased.obstacle = Transport::obstacle;
    if constexpr (mapping_transport<Transport>) {
      erased.exchange = exchange_regions<Transport>;
    } else if constexpr (message_transport<Transport>) {
      erased.open = [](rendezvous& ranks,
                       const transport::context& job) -> std::unique_ptr<open_transport> {
        return std::make_unique<open_transport_of<Transport>>(ranks, job);
      };
    }
    return erased;
  }
};

template <class Space, class... Transports>
inline constexpr any_transport transports_of[] = {
    any_transport::of<typename implementation<Transports, Space>::type>()...};

}  // namespace plenum::detail
