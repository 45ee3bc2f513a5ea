#include "fuzz/target.hpp"

#include <plenum/detail/socket/listener.hpp>

#include <chrono>
#include <span>
#include <string_view>

using namespace plenum::detail;

/// The first byte says how far the guest follows the protocol, and the second in what pieces it
/// then sends the rest.
void examine(std::string_view input) {
  if (input.size() < 2) return;
  const bool challenges = (input[0] & 1) != 0;
  const bool greets = (input[0] & 2) != 0;
  const bool answers = (input[0] & 4) != 0 && greets && challenges;
  const std::size_t piece = 1U + static_cast<unsigned char>(input[1]);
  input.remove_prefix(2);

  static socket_context context;
  const secret key = random_secret();
  listener acceptor(context, socket_address::abstract(random_secret()[0]), key, {challenges});
  connection line = connection::dial(context, acceptor.address());
  const deadline limit = after(std::chrono::seconds(5));
  const auth_hello hello = auth_hello::of(key, 3, 4);
  bool is_in = false;
  const auto knock = [&] { is_in = acceptor.admit().has_value() || is_in; };

  if (greets) line.send_all(&hello, sizeof(hello), limit);
  knock();
  if (answers) require(pass_challenge(line, hello, key, limit), "a challenge");
  knock();
  try {
    for (; !input.empty(); input.remove_prefix(lesser(piece, input.size()))) {
      line.send(std::as_bytes(std::span(input.substr(0, piece))));
      knock();
    }
  } catch (const broken_line&) {  // NOLINT(bugprone-empty-catch): it has been dropped.
  }
  require(is_in == (challenges ? answers : greets), "only those who know the secret are let in");
}
