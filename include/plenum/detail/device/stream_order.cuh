#pragma once

#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/device/graph_order.cuh>
#include <plenum/detail/util/cuda.cuh>

#include <cuda_runtime.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

namespace plenum::detail {

inline void record(cudaEvent_t event, cudaStream_t stream) {
  const lease_lock turn = lock_driver();
  check(cudaEventRecord(event, stream), "record an event");
}

inline void wait_for(cudaStream_t stream, cudaEvent_t event) {
  const lease_lock turn = lock_driver();
  check(cudaStreamWaitEvent(stream, event), "order a stream behind an event");
}

/// For a wait before memory is released, where an error could change nothing.
inline void await_ignoring_errors(cudaEvent_t event) noexcept {
  const relaxed_capture_scope relaxed;
  ignore(cudaEventSynchronize(event));
}

/// Orders one rank's calls with the streams that they name, and with each other. A call begins with
/// `open`, enqueues its work on `stream()`, and ends with `finish`.
class stream_order {
 public:
  /// With `orders_graphs`, a graph's launch counts as a call.
  explicit stream_order(bool orders_graphs) {
    if (orders_graphs) graphs_.emplace();
  }

  /// Notes whether the call's stream is being captured, and the id of the stream or capture. The
  /// handle cannot serve as an id, because a new stream may reuse the handle of a destroyed one.
  ///
  /// The calls of a group are launched together, so a stream is looked at once for them all.
  void identify(call& call, int device, bool continues_group) {
    if (!continues_group || call.stream != identified_.stream) {
      identified_ = look_at(call.stream, device);
    }
    call.signature.captured = identified_.is_captured;
    call.stream_id = identified_.id;
  }

  void open(const call& call) noexcept {
    call_ = &call;
    stream_ = call.stream;
  }

  /// Begins a batch of one rank's messages. It runs on the first message's stream, which is made to
  /// wait for the streams of the others.
  void open(call_batch messages) {
    open(*messages.front().call);
    for_other_streams(messages, [&](cudaStream_t other) { order(other, stream_); });
  }

  /// The stream for this rank's work: the call's own, or the side stream.
  cudaStream_t stream() const noexcept { return stream_; }

  /// Continues on a private side stream. That is needed if another thread launches the work and
  /// cannot name the call's stream, or if the call's stream would block a peer's kernel.
  void use_side_stream() {
    if (on_side_stream()) return;
    record(ready_.get(), stream_);
    use_side_stream(ready_.get());
  }

  /// Continues on the side stream, after `since`, an earlier event of the call's stream.
  void use_side_stream(cudaEvent_t since) {
    if (on_side_stream()) return;
    if (!side_stream_) side_stream_ = make_stream();
    wait_for(side_stream_.get(), since);
    stream_ = side_stream_.get();
  }

  /// Makes `later` wait for the work that is now enqueued on `earlier`.
  void order(cudaStream_t earlier, cudaStream_t later) const {
    if (earlier == later) return;
    record(ready_.get(), earlier);
    wait_for(later, ready_.get());
  }

  /// Events that this process's other ranks wait for: this rank's buffers are ready for its
  /// messages, and it has copied the messages that it receives.
  cudaEvent_t posted() const noexcept { return posted_.get(); }
  cudaEvent_t copied() const noexcept { return copied_.get(); }

  /// Makes `worker` wait for the work that precedes this rank's call.
  void order_before(cudaStream_t worker) const { order(stream_, worker); }

  /// Makes `worker` wait for this rank's previous call, if that was on another stream. Without
  /// `orders_graphs`, calls in different captures, or in a capture and outside it, stay unordered.
  void follow_previous(cudaStream_t worker) {
    if (is_forked()) return;
    const last_call& last = current_last_call();
    const bool same_id = last.id == call_->stream_id;
    bool must_wait = !same_id;
    if (captured()) {
      must_wait = same_id && last.stream != call_->stream;
      if (graphs_) graphs_->before_call(worker, call_->stream_id, end_event().get());
    } else if (graphs_ && last_calls_[1].end) {
      must_wait = true;  // a graph may have been launched since, on any stream
    }
    if (last.end && must_wait) wait_for(worker, last.end.get());
  }

  /// Notes that the call's last work is on `stream()`.
  void mark_launched() noexcept { phase_ = phase::launched; }

  /// Records the end of the call on `stream()`.
  void close() {
    if (is_forked()) {
      phase_ = phase::idle;
      return;
    }
    record(current_last_call().own.get(), stream_);
    if (graphs_ && captured()) {
      graphs_->after_call(stream_, end_event().get());
      last_calls_[0].end = end_event();
    }
    close_with(*this);
  }

  /// Ends the call at the event just recorded by `other`, which launched this rank's work.
  void close_with(const stream_order& other) {
    last_call& last = current_last_call();
    if (const auto& end = other.current_last_call().own; last.end != end) last.end = end;
    last.id = call_->stream_id;
    last.stream = call_->stream;
    phase_ = on_side_stream() || other.stream_ != stream_ ? phase::ended_elsewhere : phase::idle;
  }

  /// Makes the call's stream wait for whatever was launched for the call, wherever it runs.
  void finish() {
    if (phase_ == phase::launched) close();
    if (std::exchange(phase_, phase::idle) == phase::ended_elsewhere) {
      wait_for(call_->stream, current_last_call().end.get());
    }
  }

  void finish(call_batch messages) {
    finish();
    if (on_side_stream() && call_->is_message()) {
      stream_ = call_->stream;  // it may hold copies that the side stream has not waited for
      close();
    }
    for_other_streams(messages, [&](cudaStream_t other) { order(call_->stream, other); });
  }

  /// Enqueues a copy of a call's input, as if that were a call of its own.
  void copy_input(const call& call, std::byte* to) {
    open(call);
    follow_previous(stream_);
    {
      const lease_lock turn = lock_driver();
      check(cudaMemcpyAsync(to, call.buffers.input, call.used_input_bytes, cudaMemcpyDefault,
                            stream_),
            "copy an input that overlaps an output");
    }
    close();
  }

  /// See `side_streams`.
  cudaStream_t fork(const call& grouped) {
    unique_stream& side = group_streams_[grouped.is_message() ? 1 : 0];
    if (!side) side = make_stream();
    open(grouped);
    follow_previous(stream_);
    order(stream_, side.get());
    return side.get();
  }

  void join(const call& grouped) {
    const unique_stream& side = group_streams_[grouped.is_message() ? 1 : 0];
    if (!side) return;  // A failure has come before the fork.
    open(grouped);
    follow_previous(stream_);
    order(side.get(), stream_);
    close();
  }

  /// Waits for `stream` and, if `last_call_too`, for the last call outside a capture.
  void synchronize(cudaStream_t stream, bool last_call_too) const {
    const relaxed_capture_scope relaxed;
    if (last_call_too && last_calls_[0].end) {
      check(cudaEventSynchronize(last_calls_[0].end.get()), "finish a call");
    }
    check(cudaStreamSynchronize(stream), "finish a stream");
  }

  /// Whether the last call outside a capture has ended.
  bool has_ended() const noexcept {
    if (!last_calls_[0].end) return true;
    const relaxed_capture_scope relaxed;
    const cudaError_t state = cudaEventQuery(last_calls_[0].end.get());
    ignore(state);
    return state != cudaErrorNotReady;
  }

  bool has_captured() const noexcept { return last_calls_[1].end != nullptr; }

  /// Whether all calls have ended, and none was ever captured.
  bool is_idle() const noexcept { return !has_captured() && has_ended(); }

  /// The event that `close` records for each call outside a capture.
  const std::shared_ptr<CUevent_st>& end_event() const noexcept { return last_calls_[0].own; }

 private:
  enum class phase { idle, launched, ended_elsewhere };

  struct last_call {
    std::shared_ptr<CUevent_st> own = make_event();
    std::shared_ptr<CUevent_st> end;  // `own`, or that of the rank that launched the work
    std::uint64_t id = 0;
    cudaStream_t stream = nullptr;
  };

  struct stream_identity {
    cudaStream_t stream;
    std::uint64_t id;
    bool is_captured;
  };

  stream_identity look_at(cudaStream_t stream, int device) {
    cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
    unsigned long long id = 0;
    check(cudaStreamGetCaptureInfo(stream, &status, &id), "look at the call's stream");
    const bool is_captured = status != cudaStreamCaptureStatusNone;
    int home = device;
    if (!is_captured) {
      check(cudaStreamGetId(stream, &id), "look at the call's stream");
      if (id != checked_stream_) {
        // A driver before R570 cannot tell. The launch then fails on a stream of another GPU.
        const cudaError_t result = cudaStreamGetDevice(stream, &home);
        result == cudaErrorCallRequiresNewerDriver ? ignore(result)
                                                   : check(result, "look at the call's stream");
      }
      if (home == device) checked_stream_ = id;
    }
    if (home != device) {
      throw_invalid_argument("the stream belongs to GPU ", home, ", but this rank runs on GPU ",
                             device, "; call cudaSetDevice(comm.device()) before creating it");
    }
    return {stream, id, is_captured};
  }

  template <class Visit>
  void for_other_streams(call_batch messages, const Visit& visit) const {
    for (cudaStream_t last = call_->stream; const issued_call& next : messages) {
      if (std::exchange(last, next.call->stream) != next.call->stream) visit(last);
    }
  }

  bool on_side_stream() const noexcept { return stream_ != call_->stream; }
  bool is_forked() const noexcept { return call_->concurrent_streams != 0; }
  bool captured() const noexcept { return call_->signature.captured; }
  last_call& current_last_call() noexcept { return last_calls_[captured() ? 1 : 0]; }
  const last_call& current_last_call() const noexcept { return last_calls_[captured() ? 1 : 0]; }

  const call* call_ = nullptr;
  cudaStream_t stream_ = nullptr;
  phase phase_ = phase::idle;
  unique_event ready_ = make_event();
  unique_event posted_ = make_event();
  unique_event copied_ = make_event();
  unique_stream side_stream_;
  unique_stream group_streams_[2];  ///< For collectives, and for messages.
  std::optional<graph_order> graphs_;
  stream_identity identified_{};
  std::optional<std::uint64_t> checked_stream_;  ///< The id of one that is on the rank's GPU.
  last_call last_calls_[2];                      ///< Outside a capture, and inside one.
};

}  // namespace plenum::detail
