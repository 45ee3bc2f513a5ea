#pragma once

#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/util/cuda.cuh>
#include <plenum/detail/util/deadline.hpp>
#include <plenum/detail/util/spin.hpp>

#include <cuda_runtime.h>

#include <chrono>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>

namespace plenum::detail {

inline void record(cudaEvent_t event, cudaStream_t stream) {
  const driver_turn turn;
  check(cudaEventRecord(event, stream), "record an event");
}

inline void wait_for(cudaStream_t stream, cudaEvent_t event) {
  const driver_turn turn;
  check(cudaStreamWaitEvent(stream, event), "order a stream behind an event");
}

/// Ties one rank's calls to the streams they name, and to each other.
class stream_order {
 public:
  /// Notes whether the call's stream is being captured, and which stream or capture it is.
  /// Handles will not do: a new stream may get that of a destroyed one.
  static void identify(call& request, int device) {
    cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
    unsigned long long id = 0;
    check(cudaStreamGetCaptureInfo(request.stream, &status, &id), "look at the call's stream");
    request.signature.captured = status != cudaStreamCaptureStatusNone;
    int home = device;
    if (!request.signature.captured) {
      check(cudaStreamGetId(request.stream, &id), "look at the call's stream");
      check(cudaStreamGetDevice(request.stream, &home), "look at the call's stream");
    }
    if (home != device) {
      throw_invalid_argument("the stream belongs to GPU ", home, ", but this rank runs on GPU ",
                             device, "; call cudaSetDevice(comm.device()) before creating it");
    }
    request.stream_id = id;
  }

  void open(const call& request) noexcept {
    request_ = &request;
    stream_ = request.stream;
  }

  /// Begins a batch of one rank's messages, on the stream of the first, behind those of the rest.
  void open(std::span<const issued_call> messages) {
    open(*messages.front().call);
    for_other_streams(messages, [&](cudaStream_t other) { order(other, stream_); });
  }

  const call& request() const noexcept { return *request_; }

  /// Where this rank's work goes: the call's stream, or the detour from it.
  cudaStream_t stream() const noexcept { return stream_; }

  /// Moves on to a stream of the port's own, for when the call's is another thread's to name, or
  /// would hold back a peer's kernel.
  void use_side_stream() {
    if (on_side_stream()) return;
    record(ready_.get(), stream_);
    use_side_stream(ready_.get());
  }

  /// The same from an earlier point of the call's stream, which `since` marks.
  void use_side_stream(cudaEvent_t since) {
    if (on_side_stream()) return;
    if (!side_stream_) side_stream_ = make_stream();
    wait_for(side_stream_.get(), since);
    stream_ = side_stream_.get();
  }

  /// Makes the stream `later` wait for what `earlier` holds now.
  void order(cudaStream_t earlier, cudaStream_t later) const {
    if (earlier == later) return;
    record(ready_.get(), earlier);
    wait_for(later, ready_.get());
  }

  /// Marks for messages, which the ranks of this process wait for.
  cudaEvent_t posted() const noexcept { return posted_.get(); }
  cudaEvent_t copied() const noexcept { return copied_.get(); }

  /// Makes `worker` wait for all that this rank's call must follow.
  void lead_into(cudaStream_t worker) const { order(stream_, worker); }

  /// Makes `worker` wait for this rank's previous call, if that was on another stream. Calls in
  /// different captures, or in a capture and outside it, cannot be ordered here.
  void follow_previous(cudaStream_t worker) const {
    const last_call& last = current_last_call();
    const bool same_id = last.id == request_->stream_id;
    const bool moved = captured() ? same_id && last.stream != request_->stream : !same_id;
    if (last.end && moved) wait_for(worker, last.end.get());
  }

  /// Notes that the call's last work is on this port's stream.
  void mark_launched() noexcept { phase_ = phase::launched; }

  /// Marks the end of the call on this port's stream.
  void close() {
    record(current_last_call().own.get(), stream_);
    close_with(*this);
  }

  /// Takes the end that `other` has just marked for this rank's as well.
  void close_with(const stream_order& other) {
    last_call& last = current_last_call();
    if (const auto& end = other.current_last_call().own; last.end != end) last.end = end;
    last.id = request_->stream_id;
    last.stream = request_->stream;
    phase_ = on_side_stream() || other.stream_ != stream_ ? phase::ended_elsewhere : phase::idle;
  }

  /// Makes the call's stream wait for whatever was launched for the call, wherever it runs.
  void finish() {
    if (phase_ == phase::launched) close();
    if (std::exchange(phase_, phase::idle) == phase::ended_elsewhere) {
      wait_for(request_->stream, current_last_call().end.get());
    }
  }

  void finish(std::span<const issued_call> messages) {
    finish();
    if (on_side_stream() && request_->is_message()) {
      stream_ = request_->stream;  // which may hold copies that the detour has not followed
      close();
    }
    for_other_streams(messages, [&](cudaStream_t other) { order(request_->stream, other); });
  }

  /// Enqueues a copy of a call's input, as if that were a call of its own.
  void copy_input(const call& request, std::byte* to) {
    open(request);
    follow_previous(stream_);
    check(cudaMemcpyAsync(to, request.buffers.input, request.used_input_bytes, cudaMemcpyDefault,
                          stream_),
          "copy an input that overlaps an output");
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

  /// Whether it ends within a few seconds.
  bool ends_soon() const noexcept {
    return nap_until(after(std::chrono::seconds(3)), [this] { return has_ended(); });
  }

  /// Whether it has ended, and none was ever captured.
  bool is_idle() const noexcept { return !last_calls_[1].end && has_ended(); }

  /// The event that marks the end of each call that this port closes outside a capture.
  const std::shared_ptr<CUevent_st>& own_end() const noexcept { return last_calls_[0].own; }

 private:
  enum class phase { idle, launched, ended_elsewhere };

  struct last_call {
    std::shared_ptr<CUevent_st> own = make_event();
    std::shared_ptr<CUevent_st> end;  // this port's, or that of the one that launched for it
    std::uint64_t id = 0;
    cudaStream_t stream = nullptr;
  };

  template <class Visit>
  void for_other_streams(std::span<const issued_call> messages, const Visit& visit) const {
    for (cudaStream_t last = request_->stream; const issued_call& next : messages) {
      if (std::exchange(last, next.call->stream) != next.call->stream) visit(last);
    }
  }

  bool on_side_stream() const noexcept { return stream_ != request_->stream; }
  bool captured() const noexcept { return request_->signature.captured; }
  last_call& current_last_call() noexcept { return last_calls_[captured() ? 1 : 0]; }
  const last_call& current_last_call() const noexcept { return last_calls_[captured() ? 1 : 0]; }

  const call* request_ = nullptr;
  cudaStream_t stream_ = nullptr;
  phase phase_ = phase::idle;
  unique_event ready_ = make_event();
  unique_event posted_ = make_event();
  unique_event copied_ = make_event();
  unique_stream side_stream_;
  last_call last_calls_[2];
};

}  // namespace plenum::detail
