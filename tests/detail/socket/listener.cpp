#include "support/catch.hpp"
#include "support/outcome.hpp"

#include <plenum/detail/bootstrap/socket_rendezvous.hpp>
#include <plenum/detail/socket/listener.hpp>

#include <sys/resource.h>
#include <unistd.h>

#include <chrono>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <thread>
#include <vector>

namespace listener_tests {

using namespace std::chrono_literals;
using namespace plenum::detail;

namespace {

struct server {
  server(bool over_tcp, listener_policy policy)
      : acceptor(
            context,
            over_tcp ? listener::any_port_of("127.0.0.1") : abstract_address(random_secret()[0]),
            key, std::move(policy)) {}

  template <class Data>
  connection connect_and_send(const Data& data) {
    connection conn = connection::dial(context, acceptor.address());
    REQUIRE(conn.send_all(&data, sizeof(data), after(5s)));
    return conn;
  }

  connection begin_tls(const auth_hello& hello) {
    connection conn = connection::dial(context, acceptor.address());
    conn.begin_handshake(hello, key, plenum::encryption::always);
    REQUIRE(
        conn.repeat(POLLOUT, after(5s), [&] { return conn.handshake() || conn.has_sent_hello(); }));
    return conn;
  }

  /// Whether the listener closes the connection without a reply.
  bool drops(connection& conn) {
    std::size_t received = 0;
    bool is_accepted = false;
    const auto end = rig::outcome::of([&] {
      poll_until(after(5s), [&] {
        is_accepted = acceptor.try_accept().has_value();
        std::byte word{};
        received += conn.receive({&word, 1});
        return is_accepted;
      });
    });
    return end.code == plenum::errc::peer_lost && received == 0 && !is_accepted;
  }

  socket_context context;
  secret key = random_secret();
  listener acceptor;
};

}  // namespace

TEST_CASE("signatures are those of SipHash-2-4") {
  const secret key{0x0706050403020100U, 0x0f0e0d0c0b0a0908U};
  const std::string text{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14};
  CHECK(sign(key, "") == 0x726fdb47dd0e0e31U);
  CHECK(sign(key, text.substr(0, 8)) == 0x93f5f5799a932462U);
  CHECK(sign(key, text) == 0xa129ca6149be45e5U);
}

TEST_CASE("a hello is valid for one key and one rank") {
  server here(GENERATE(true, false), {});
  auth_hello hello = auth_hello::of(here.key, 1, 2);
  const connection accepted = here.connect_and_send(hello);
  CHECK(poll_until(after(5s), [&] { return here.acceptor.try_accept().has_value(); }));

  hello.rank = 0;
  connection forger = here.connect_and_send(hello);
  CHECK(here.drops(forger));
  connection wrong_key =
      here.connect_and_send(auth_hello::of(derive(here.key, "another purpose"), 1, 2));
  CHECK(here.drops(wrong_key));
}

TEST_CASE("a replayed hello does not pass a challenge") {
  server here(GENERATE(true, false), {.uses_challenge = true});
  const auth_hello hello = auth_hello::of(here.key, 1, 2);
  const auto nonce_for = [&](connection& conn) {
    challenge reply;
    REQUIRE(poll_until(after(5s), [&] {
      return here.acceptor.try_accept() || conn.receive_all(&reply, sizeof(reply), {});
    }));
    CHECK(reply.auth_response == hello.auth_response(here.key));
    return reply.nonce;
  };
  connection accepted = here.connect_and_send(hello);
  const std::uint64_t answer = hello.answer(here.key, nonce_for(accepted));
  accepted.send_all(&answer, sizeof(answer), after(5s));
  CHECK(poll_until(after(5s), [&] { return here.acceptor.try_accept().has_value(); }));

  connection replay = here.connect_and_send(hello);
  nonce_for(replay);
  replay.send_all(&answer, sizeof(answer), after(5s));
  CHECK(here.drops(replay));
}

TEST_CASE("a listener that requires TLS drops a plain hello, and a stranger's TLS") {
  server here(true, {.required = plenum::encryption::always});
  const auth_hello hello = auth_hello::of(here.key, 1, 2);
  connection plain = here.connect_and_send(hello);
  CHECK(here.drops(plain));
  connection stranger = here.connect_and_send(hello.with_tls(random_secret()));
  CHECK(here.drops(stranger));
}

TEST_CASE("a TLS handshake is valid only behind its own hello") {
  server here(true, {});
  const auth_hello hello = auth_hello::of(here.key, 1, 2);
  connection swapped = here.connect_and_send(auth_hello::of(here.key, 3, 2).with_tls(here.key));
  std::span<const std::byte> no_input;
  std::vector<std::byte> first_flight;
  tls_session(tls_role::client, hello.tls_key(here.key)).handshake(no_input, first_flight);
  REQUIRE(swapped.send_all(first_flight.data(), first_flight.size(), after(5s)));
  CHECK(here.drops(swapped));
}

TEST_CASE("a TLS handshake that stalls holds up no other, and is dropped in time") {
  server here(true, {.auth_timeout = 1s});
  connection stalled = here.connect_and_send(auth_hello::of(here.key, 1, 2).with_tls(here.key));
  connection client = here.begin_tls(auth_hello::of(here.key, 3, 4));
  int accepted_rank = -1;
  REQUIRE(poll_until(after(5s), [&] {
    client.handshake();
    const std::optional<listener::accepted> next = here.acceptor.try_accept();
    if (next && next->conn.is_encrypted()) accepted_rank = next->hello.rank;
    return next.has_value();
  }));
  CHECK(accepted_rank == 3);
  CHECK(here.drops(stalled));
}

TEST_CASE("half-open connections are bounded in number and in time") {
  server here(GENERATE(true, false), {.auth_timeout = 2s});
  std::vector<connection> idle;
  for (std::size_t i = 0; i < 2 * listener::most_unauthenticated; ++i) {
    idle.push_back(here.connect_and_send('x'));
    CHECK(!here.acceptor.try_accept());
  }
  std::vector<pollfd> held;
  here.acceptor.watch(held);
  CHECK(held.size() <= 1 + listener::most_unauthenticated);

  server other(false, {});
  std::vector<connection> more;
  for (std::size_t i = 0; i < 3 * listener::reserved_unauthenticated; ++i) {
    more.push_back(other.connect_and_send('x'));
    CHECK(!other.acceptor.try_accept());
  }
  held.clear();
  other.acceptor.watch(held);
  CHECK(held.size() == 1 + listener::reserved_unauthenticated);
  CHECK(here.drops(idle.back()));
}

TEST_CASE("replayed hellos that use up the descriptors are dropped for a new client") {
  server here(true, {.uses_challenge = true});
  const auth_hello hello = auth_hello::of(here.key, 1, 2);
  std::vector<connection> replays;
  const auto held = [&] {
    std::vector<pollfd> sockets;
    here.acceptor.watch(sockets);
    return sockets.size() - 1;
  };
  while (replays.size() < 2 * listener::reserved_unauthenticated) {
    replays.push_back(here.connect_and_send(hello));
    REQUIRE(poll_until(after(5s),
                       [&] { return here.acceptor.try_accept() || held() == replays.size(); }));
  }
  connection accepted = here.connect_and_send(hello);

  rlimit usual{};
  getrlimit(RLIMIT_NOFILE, &usual);
  const int lowest_free = dup(accepted.descriptor());
  close(lowest_free);
  const rlimit none_left{static_cast<rlim_t>(lowest_free), usual.rlim_max};
  setrlimit(RLIMIT_NOFILE, &none_left);
  challenge reply;
  bool is_asked = false;
  const rig::outcome end = rig::outcome::of([&] {
    is_asked = poll_until(after(5s), [&] {
      return !here.acceptor.try_accept() && accepted.receive_all(&reply, sizeof(reply), {});
    });
  });
  setrlimit(RLIMIT_NOFILE, &usual);
  CAPTURE(end.message);
  CHECK(!end.code);
  CHECK(is_asked);
}

TEST_CASE("a rank tells nothing to a program that listens on the rendezvous's port") {
  socket_context context;
  asio::ip::tcp::acceptor squatter(context, {asio::ip::make_address("127.0.0.1"), 0});
  const root there{{from_native(squatter.local_endpoint())}, random_secret()};
  std::string overheard;
  std::thread impostor([&] {
    for (int attempt = 0; attempt < 3; ++attempt) {
      asio::ip::tcp::socket conn = squatter.accept();
      conn.write_some(asio::buffer(std::string(sizeof(challenge), 'x')));
      char data[200];
      for (boost::system::error_code ended; !ended;) {
        overheard.append(data, conn.read_some(asio::buffer(data), ended));
      }
    }
  });
  CHECK(rig::outcome::of([&] {
          socket_rendezvous::run(there, 1, 2, {}, [](rendezvous& world) { world.barrier(); });
        }) == rig::failure{plenum::errc::peer_lost, "another program listens there"});
  impostor.join();
  CHECK(overheard.size() == 3 * sizeof(auth_hello));
  CHECK(overheard.find(reinterpret_cast<const char*>(there.key.data()), 0, 8) == std::string::npos);
}

}  // namespace listener_tests
