#pragma once

#include <plenum/detail/comm/handle.hpp>
#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/topology/describe.hpp>

#include <chrono>
#include <cstddef>
#include <memory>
#include <string>
#include <system_error>

namespace plenum::detail {

rank_state& rank_handle::joined() const {
  if (!state_) [[unlikely]] {
    throw_invalid_argument(
        "the communicator is empty; make one with spawn, make_local or from_environment");
  }
  return *state_;
}

const std::shared_ptr<rank_state>& rank_handle::state() const {
  joined().owner().require_current("communicator");
  return state_;
}

int rank_handle::rank() const { return joined().rank(); }
int rank_handle::size() const noexcept { return state_ ? state_->size() : 0; }
int rank_handle::local_rank() const { return joined().peers().local_rank(); }
int rank_handle::device() const { return joined().device(); }
int rank_handle::island_size() const { return joined().island_size(); }
bool rank_handle::island_is_one_process() const { return joined().peers().island_is_one_process(); }
int rank_handle::max_blocks() const { return joined().island().settings().max_blocks; }
std::string rank_handle::flight_record() const { return state()->error_state().flight_record(); }
void rank_handle::prepare(call& request) const { state()->local().prepare(request); }

void rank_handle::require_usable(const void* data, std::string_view role) const {
  state()->local().require_usable(data, role);
}

std::string rank_handle::describe() const {
  const table<int> none;
  const peer_table& job = joined().peers();
  return detail::describe(job, device() < 0 ? none : state_->island().gpus(),
                          state_->island().hosts().local) +
         state_->local().describe_launch() +
         (job.one_island() ? "" : state_->net().describe_launch());
}

std::chrono::duration<double> rank_handle::timeout() const {
  return joined().error_state().timeout();
}

void rank_handle::set_timeout(std::chrono::duration<double> limit) const {
  validate_timeout("the timeout", limit);
  state()->error_state().set_timeout(limit);
}

std::error_code rank_handle::status() const {
  if (!joined().owner().is_current()) return errc::invalid_usage;
  const auto failure = state_->error_state().failure();
  return failure ? failure->code() : std::error_code();
}

void rank_handle::abort() const noexcept {
  if (!state_ || !state_->owner().is_current()) return;
  const int me = state_->rank();
  state_->error_state().fail(
      {errc::aborted, concat("rank ", me, " aborted the communicator"), {me}});
}

void rank_handle::fail(const error& cause) const {
  state()->error_state().fail(cause);
  state_->error_state().throw_failure();
}

void rank_handle::synchronize(stream_handle stream, bool last_call_too) const {
  state()->local().synchronize(stream, last_call_too);
  state_->error_state().throw_if_failed();
}

options rank_handle::inherited_options() const {
  options settings = state()->island().settings();
  settings.timeout = timeout();
  if (device() >= 0) settings.devices = {device()};
  return settings;
}

region rank_handle::allocate(std::size_t bytes) const {
  state()->await_async_calls();
  return state_->local().allocate_shared(bytes);
}

std::shared_ptr<std::byte> rank_handle::register_memory(const std::byte* data,
                                                        std::size_t bytes) const {
  state()->await_async_calls();
  return kept_from_children(state_->local().register_memory(data, bytes));
}

}  // namespace plenum::detail
