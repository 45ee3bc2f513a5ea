#include "support/catch.hpp"
#include "support/outcome.hpp"

#include <plenum/communicator/unique_id.hpp>
#include <plenum/detail/socket/listener.hpp>

#include <sys/resource.h>
#include <unistd.h>

#include <chrono>
#include <cstddef>
#include <span>
#include <string>
#include <thread>
#include <vector>

namespace doorman_tests {

using namespace std::chrono_literals;
using namespace plenum::detail;

namespace {

struct house {
  house(bool over_tcp, house_rules rules)
      : acceptor(context,
                 over_tcp ? listener::any_port_of("127.0.0.1")
                          : socket_address::abstract(random_secret()[0]),
                 key, std::move(rules)) {}

  template <class Words>
  connection visit(const Words& words) {
    connection line = connection::dial(context, acceptor.address());
    REQUIRE(line.send_all(&words, sizeof(words), after(5s)));
    return line;
  }

  /// Whether the visitor is sent away without a word.
  bool drops(connection& line) {
    std::size_t heard = 0;
    bool is_in = false;
    const auto end = rig::outcome::of([&] {
      nap_until(after(5s), [&] {
        is_in = acceptor.admit().has_value();
        std::byte word{};
        heard += line.receive({&word, 1});
        return is_in;
      });
    });
    return end.code == plenum::errc::peer_lost && heard == 0 && !is_in;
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

TEST_CASE("a greeting opens one door, for one rank") {
  house here(GENERATE(true, false), {});
  auth_hello hello = auth_hello::of(here.key, 1, 2);
  const connection accepted = here.visit(hello);
  CHECK(nap_until(after(5s), [&] { return here.acceptor.admit().has_value(); }));

  hello.rank = 0;
  connection forger = here.visit(hello);
  CHECK(here.drops(forger));
  connection neighbour = here.visit(auth_hello::of(derive(here.key, "next door"), 1, 2));
  CHECK(here.drops(neighbour));
}

TEST_CASE("a recording does not pass a challenge") {
  house here(GENERATE(true, false), {.challenges = true});
  const auth_hello hello = auth_hello::of(here.key, 1, 2);
  const auto question_to = [&](connection& line) {
    challenge reply;
    REQUIRE(nap_until(after(5s), [&] {
      return here.acceptor.admit() || line.receive_all(&reply, sizeof(reply), {});
    }));
    CHECK(reply.auth_response == hello.auth_response(here.key));
    return reply.question;
  };
  connection accepted = here.visit(hello);
  const std::uint64_t answer = hello.answer(here.key, question_to(accepted));
  accepted.send_all(&answer, sizeof(answer), after(5s));
  CHECK(nap_until(after(5s), [&] { return here.acceptor.admit().has_value(); }));

  connection recording = here.visit(hello);
  question_to(recording);
  recording.send_all(&answer, sizeof(answer), after(5s));
  CHECK(here.drops(recording));
}

TEST_CASE("half-open connections are bounded in number and in time") {
  house here(GENERATE(true, false), {.patience = 2s});
  std::vector<connection> loiterers;
  for (std::size_t i = 0; i < 2 * listener::most_strangers; ++i) {
    loiterers.push_back(here.visit('x'));
    CHECK(!here.acceptor.admit());
  }
  std::vector<pollfd> held;
  here.acceptor.watch(held);
  CHECK(held.size() <= 1 + listener::most_strangers);

  house next_door(false, {});
  std::vector<connection> more;
  for (std::size_t i = 0; i < 3 * listener::few_strangers; ++i) {
    more.push_back(next_door.visit('x'));
    CHECK(!next_door.acceptor.admit());
  }
  held.clear();
  next_door.acceptor.watch(held);
  CHECK(held.size() == 1 + listener::few_strangers);
  CHECK(here.drops(loiterers.back()));
}

TEST_CASE("recordings that use up the descriptors make way for a guest") {
  house here(true, {.challenges = true});
  const auth_hello hello = auth_hello::of(here.key, 1, 2);
  std::vector<connection> recordings;
  const auto held = [&] {
    std::vector<pollfd> sockets;
    here.acceptor.watch(sockets);
    return sockets.size() - 1;
  };
  while (recordings.size() < 2 * listener::few_strangers) {
    recordings.push_back(here.visit(hello));
    REQUIRE(
        nap_until(after(5s), [&] { return here.acceptor.admit() || held() == recordings.size(); }));
  }
  connection accepted = here.visit(hello);

  rlimit usual{};
  getrlimit(RLIMIT_NOFILE, &usual);
  const int lowest_free = dup(accepted.descriptor());
  close(lowest_free);
  const rlimit none_left{static_cast<rlim_t>(lowest_free), usual.rlim_max};
  setrlimit(RLIMIT_NOFILE, &none_left);
  challenge reply;
  bool is_asked = false;
  const rig::outcome end = rig::outcome::of([&] {
    is_asked = nap_until(after(5s), [&] {
      return !here.acceptor.admit() && accepted.receive_all(&reply, sizeof(reply), {});
    });
  });
  setrlimit(RLIMIT_NOFILE, &usual);
  CAPTURE(end.message);
  CHECK(!end.code);
  CHECK(is_asked);
}

TEST_CASE("a rank tells nothing to a program that sits on the rendezvous's port") {
  socket_context context;
  asio::ip::tcp::acceptor squatter(context, {asio::ip::make_address("127.0.0.1"), 0});
  const root there{{socket_address(squatter.local_endpoint())}, random_secret()};
  std::string overheard;
  std::thread impostor([&] {
    for (int visit = 0; visit < 3; ++visit) {
      asio::ip::tcp::socket line = squatter.accept();
      line.write_some(asio::buffer(std::string(sizeof(challenge), 'x')));
      char words[200];
      for (boost::system::error_code ended; !ended;) {
        overheard.append(words, line.read_some(asio::buffer(words), ended));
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

}  // namespace doorman_tests
