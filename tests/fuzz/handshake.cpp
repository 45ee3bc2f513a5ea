#include "fuzz/target.hpp"

#include <plenum/detail/socket/listener.hpp>

#include <chrono>
#include <span>
#include <string_view>

using namespace plenum::detail;

/// The first byte says how far the client follows the protocol, and the second in what pieces it
/// then sends the rest.
void examine(std::string_view input) {
  if (input.size() < 2) return;
  const bool uses_challenge = (input[0] & 1) != 0;
  const bool sends_hello = (input[0] & 2) != 0;
  const bool answers = (input[0] & 4) != 0 && sends_hello && uses_challenge;
  const std::size_t piece = 1U + static_cast<unsigned char>(input[1]);
  input.remove_prefix(2);

  static socket_context context;
  const secret key = random_secret();
  listener acceptor(context, abstract_address(random_secret()[0]), key, {uses_challenge});
  connection conn = connection::dial(context, acceptor.address());
  const deadline limit = after(std::chrono::seconds(5));
  const auth_hello hello = auth_hello::of(key, 3, 4);
  bool is_accepted = false;
  const auto try_accept_one = [&] {
    is_accepted = acceptor.try_accept().has_value() || is_accepted;
  };

  if (sends_hello) conn.send_all(&hello, sizeof(hello), limit);
  try_accept_one();
  if (answers) require(answer_challenge(conn, hello, key, limit), "a challenge");
  try_accept_one();
  try {
    for (; !input.empty(); input.remove_prefix(lesser(piece, input.size()))) {
      conn.send(std::as_bytes(std::span(input.substr(0, piece))));
      try_accept_one();
    }
  } catch (const connection_error&) {  // NOLINT(bugprone-empty-catch): it has been dropped.
  }
  require(is_accepted == (uses_challenge ? answers : sends_hello),
          "only those who know the secret are let in");
}
