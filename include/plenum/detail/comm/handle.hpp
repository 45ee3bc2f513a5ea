#pragma once

#include <plenum/core/config.hpp>
#include <plenum/core/error.hpp>
#include <plenum/core/options.hpp>
#include <plenum/core/stream.hpp>
#include <plenum/memory/region.hpp>

#include <chrono>
#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

namespace plenum::detail {

class rank_state;
struct call;

/// The part of a communicator that does not depend on its types. It keeps `rank_state` and the
/// engines out of users' files. Members that share a name with one of `communicator` mean the same.
class rank_handle {
 public:
  rank_handle() = default;
  explicit rank_handle(std::shared_ptr<rank_state> state) noexcept : state_(std::move(state)) {}

  explicit operator bool() const noexcept { return state_ != nullptr; }

  /// Throws if the communicator is empty, or if this process is a child of `fork`.
  PLENUM_DECL const std::shared_ptr<rank_state>& state() const;

  PLENUM_DECL int rank() const;
  PLENUM_DECL int size() const noexcept;
  PLENUM_DECL int local_rank() const;
  PLENUM_DECL int device() const;
  PLENUM_DECL std::string describe() const;
  PLENUM_DECL std::chrono::duration<double> timeout() const;
  PLENUM_DECL void set_timeout(std::chrono::duration<double> limit) const;
  PLENUM_DECL std::string flight_record() const;
  PLENUM_DECL std::error_code status() const;
  PLENUM_DECL void abort() const noexcept;
  PLENUM_DECL std::shared_ptr<std::byte> register_memory(const std::byte* data,
                                                         std::size_t bytes) const;

  /// Waits for `stream` and, if `last_call_too`, for the rank's last call on any stream. Then
  /// throws if the communicator has failed.
  PLENUM_DECL void synchronize(stream_handle stream, bool last_call_too) const;

  PLENUM_DECL int island_size() const;
  PLENUM_DECL bool island_is_one_process() const;
  PLENUM_DECL int max_blocks() const;

  /// The options of a communicator that is made from this one.
  PLENUM_DECL options inherited_options() const;

  /// The memory of a `buffer`.
  PLENUM_DECL region allocate(std::size_t bytes) const;

  /// Checks a call's buffers and fills in its remaining fields, as `submit` will again.
  PLENUM_DECL void prepare(call& request) const;

  /// Throws `invalid_argument` unless this rank's calls can use the memory at `data`.
  PLENUM_DECL void require_usable(const void* data, std::string_view role) const;

  /// Fails the communicator, and throws its failure.
  [[noreturn]] PLENUM_DECL void fail(const error& cause) const;

 private:
  /// For questions that a child of `fork` may ask too.
  PLENUM_DECL rank_state& joined() const;

  std::shared_ptr<rank_state> state_;  // an open group or an `async` call shares it
};

/// What joining gives one rank of a communicator.
struct joined_rank {
  rank_handle rank;
  rank_handle host_side = {};  ///< The `host()` of a device rank.
};

}  // namespace plenum::detail

#if PLENUM_INCLUDE_HOST_IPP
#include <plenum/detail/comm/handle.ipp>
#endif
