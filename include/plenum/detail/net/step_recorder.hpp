#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/call/device_counts.hpp>
#include <plenum/detail/comm/rank.hpp>
#include <plenum/detail/net/algorithms/context.hpp>
#include <plenum/detail/net/algorithms/executor.hpp>
#include <plenum/detail/net/algorithms/select.hpp>
#include <plenum/detail/net/algorithms/small_rooted.hpp>
#include <plenum/detail/net/between_islands.hpp>
#include <plenum/detail/net/registered_inputs.hpp>
#include <plenum/detail/protocol/net_step.hpp>
#include <plenum/detail/protocol/proxy_queue.hpp>
#include <plenum/detail/util/bytes.hpp>

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>
#include <utility>
#include <vector>

namespace plenum::detail {

/// The `executor` of a device rank. It turns a collective into the steps that a kernel will run.
class step_recorder final : executor {
 public:
  /// Without `kernels_wait`, each wait begins a step, so that a stream can wait in its place.
  step_recorder(const net_memory& memory, const island_scratch& scratch,
                const registered_inputs& registered, bool kernels_wait)
      : memory_(memory), scratch_(scratch), registered_(registered), kernels_wait_(kernels_wait) {}

  /// Replaces the steps of the last call.
  stats record(const issued_call& issued) {
    steps_.clear();
    overlapping_.clear();
    blocks_.clear();
    widest_ = 0;
    entry_ = {};
    is_opened_ = has_exchanged_ = is_overlapping_ = false;
    const auto& [rank, request] = issued;
    if (request->work() == island_work::device_counts) return record_device_counts(*rank, *request);
    const bool is_small =
        memory_.proxy.deposited != nullptr &&
        small_rooted::suits(request->signature, rank->size(), scratch_.area_bytes());
    const stats done =
        run_between_islands(issued, *this, scratch_, is_small ? record_small_rooted : nullptr);
    flush_overlapping();
    return done;
  }

  std::span<const net_step> steps() const noexcept { return steps_; }

  /// What `net_memory::blocks` must hold before the steps run, if they use it.
  std::span<const peer_blocks> blocks() const noexcept { return blocks_; }

  /// The most bytes that the threads of a step share.
  std::size_t widest() const noexcept { return widest_; }

  /// The word that a step begins by waiting for, or null.
  packet* awaited_by(const net_step& step) const noexcept {
    proxy_queue& queue = *memory_.proxy.queue;
    if (step.what == kind::deposit) return &queue.deposit.done;
    if (step.what == kind::leave_barrier) return &queue.barrier.done;
    if (step.what != kind::exchange || step.exchange.first < proxy_queue::slots) return nullptr;
    return &queue.pieces[step.exchange.first % proxy_queue::slots].done;
  }

 private:
  using kind = net_step::kind;

  /// A shorter input is staged in about the time that it takes to read the offers from the proxy.
  static constexpr std::size_t least_offered_bytes = 256 * kibibyte;

  net_step& add(kind what, std::size_t bytes = 0) {
    widest_ = std::max(widest_, bytes);
    if (!is_overlapping_) flush_overlapping();
    net_step& added = (is_overlapping_ ? overlapping_ : steps_).emplace_back();
    added.what = what;
    const bool makes_request =
        what == kind::exchange || what == kind::enter_barrier || what == kind::deposit;
    added.opens_call = makes_request && !std::exchange(is_opened_, true);
    return added;
  }

  void flush_overlapping() {
    steps_.insert(steps_.end(), overlapping_.begin(), overlapping_.end());
    overlapping_.clear();
  }

  void copy(std::byte* to, const std::byte* from, std::size_t bytes) override {
    if (bytes != 0) add(kind::copy, bytes).copy = {to, from, bytes};
  }

  void fetch(const fetch_job& job) override {
    if (job.staged.bytes != 0) std::construct_at(&add(kind::fetch, job.staged.bytes).fetch, job);
  }

  input_offers offer_input(const net_context& call) override {
    const std::size_t bytes = call.input_bytes();
    if (!registered_.handle_of || bytes < lesser(least_offered_bytes, scratch_.area_bytes())) {
      return {};
    }
    const bool has_input = call.extents.has_input(call.rank());
    entry_ = {has_input ? registered_.handle_of({call.buffers.input, bytes}) : 0, true};
    island_size_ = static_cast<std::size_t>(call.island_size());
    return {memory_.offered_inputs, entry_.value != 0};
  }

  void fold(const fold_job& job) override {
    if (job.count != 0) std::construct_at(&add(kind::fold, job.count * sizeof(float)).fold, job);
  }

  void island_barrier() override {
    std::construct_at(&add(kind::enter_barrier).barrier, entry_);
    add(kind::leave_barrier);
    if (!std::exchange(entry_, {}).offers_input) return;
    // The proxy's table is in host memory, which is too slow for a fold's inner loop.
    const std::span table = raw_bytes(memory_.offered_inputs, island_size_);
    copy(table.data(), raw_bytes(memory_.proxy.offered_inputs).data(), table.size());
  }

  void begin_overlap() override {
    flush_overlapping();
    is_overlapping_ = true;
  }
  void end_overlap() override { is_overlapping_ = false; }

  void exchange(const exchange_job& job) override {
    if (std::exchange(has_exchanged_, true) && !job.has_peer()) return;
    if (job.unit > memory_.proxy.slot_bytes) {
      throw error(
          errc::invalid_usage,
          concat("elements of ", job.unit, " bytes are too large for the network's slots of ",
                 memory_.proxy.slot_bytes, "; raise options.scratch_bytes"));
    }
    const std::size_t turns = job.pieces(memory_.proxy.piece_bytes(job)) + proxy_queue::slots;
    if (kernels_wait_ && overlapping_.empty()) return add_turns(job, 0, turns);

    // The first turns only submit pieces, so the overlapping steps go behind them.
    const auto overlapping = static_cast<std::ptrdiff_t>(overlapping_.size());
    add_turns(job, 0, proxy_queue::slots);
    std::rotate(steps_.end() - 1 - overlapping, steps_.end() - 1, steps_.end());
    if (kernels_wait_) return add_turns(job, proxy_queue::slots, turns);
    for (std::size_t turn = proxy_queue::slots; turn < turns; ++turn) {
      add_turns(job, turn, turn + 1);
    }
  }

  void add_turns(const exchange_job& job, std::size_t first, std::size_t end) {
    net_step& added = add(kind::exchange, std::max(job.send_bytes, job.receive_bytes));
    std::construct_at(&added.exchange, exchange_turns{job, first, end});
  }

  bool delivers_blocks(net_context& call) override {
    const island_map& islands = call.islands;
    const int me = call.rank();
    for (int peer = 0; peer < islands.ranks; ++peer) {
      const peer_extents both{call.extents.sent(me, peer), call.extents.received(me, peer)};
      const bool is_near = islands.island_of(peer) == islands.island;
      blocks_.push_back({both, is_near ? islands.island_rank_of(peer) : nobody,
                         call.extents.connects(me, peer), call.extents.connects(peer, me)});
      if (peer == me) continue;
      call.done.bytes += both.taken.length + (is_near ? 0 : both.given.length);
      if (!is_near && (blocks_.back().sends || blocks_.back().receives)) ++call.done.steps;
    }
    // Each rank's lengths take a word for each rank of its island.
    const std::size_t lengths = static_cast<std::size_t>(call.island_size()) * sizeof(std::size_t);
    const std::size_t room =
        call.island_size() == 1 ? 0 : scratch_.room_for(lengths) * sizeof(std::size_t);
    std::construct_at(&add(kind::deliver, call.extents.longest()).delivery,
                      delivery_job{call.buffers, me, call.island_rank(), scratch_.starts_for_folds,
                                   room, island_scratch::waiting * scratch_.area_bytes()});
    return true;
  }

  static void record_small_rooted(net_context& call) {
    const small_rooted mine(call.signature, call.rank(), call.islands.ranks);
    const pattern& flow = call.signature.pattern();
    if (flow.from_root && !flow.splits_input) call.done.algorithm = algorithm::tree;
    if (!mine.only_sends()) return mine.receive(call);

    auto& self = static_cast<step_recorder&>(call.executor);
    const std::size_t bytes = call.input_bytes();
    self.add(kind::deposit, bytes).copy = {self.memory_.proxy.deposited, call.buffers.input, bytes};
    call.keep_own_block(0, call.extents.longest());
    for (int index = 0; mine.send(index).to != nobody; ++index) {
      call.done.bytes += call.signature.bytes();
    }
  }

  /// An all-to-all of the lengths, and then a delivery of the blocks.
  stats record_device_counts(rank_state& rank, const call& request) {
    const auto& counts = *static_cast<const device_counts*>(request.reduction);
    const signature of_lengths{.count = sizeof(std::size_t),
                               .element_bytes = 1,
                               .collective = request.signature.collective};
    const call_extents extents(of_lengths, rank.size(), sizeof(std::size_t));
    net_context call{*this,
                     rank.peers().places(),
                     scratch_,
                     of_lengths,
                     {},
                     {reinterpret_cast<const std::byte*>(memory_.sent_lengths),
                      reinterpret_cast<std::byte*>(memory_.received_lengths)},
                     extents,
                     rank.peers().round_bytes()};
    std::construct_at(&add(kind::read_counts).counts, counts);
    all_to_all_between_islands(call);
    std::construct_at(&add(kind::write_counts, request.input_bytes).counts, counts);
    call.buffers = request.buffers;
    delivers_blocks(call);
    return {algorithm::pairwise, {}, call.done.steps};
  }

  const net_memory& memory_;
  const island_scratch& scratch_;
  const registered_inputs& registered_;
  bool kernels_wait_;

  // These keep their memory from call to call.
  std::vector<net_step> steps_;
  std::vector<net_step> overlapping_;  ///< Steps that wait to be put into the next exchange.
  std::vector<peer_blocks> blocks_;

  barrier_entry entry_;  ///< For the next barrier.
  std::size_t island_size_ = 0;
  std::size_t widest_ = 0;
  bool is_opened_ = false;
  bool has_exchanged_ = false;
  bool is_overlapping_ = false;
};

}  // namespace plenum::detail
