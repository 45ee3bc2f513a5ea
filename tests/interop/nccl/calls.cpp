#include "interop/nccl/rig.hpp"

#if defined(__CUDACC__)
#include "support/gpu.cuh"
#endif

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace nccl_call_tests {

using nccl_rig::block;
using nccl_rig::ints;
using nccl_rig::on_all;
using nccl_rig::stripe;
using numbers::bytes;
using numbers::operator+;
using numbers::exact;
using numbers::poison;
using numbers::slice;
using plenum::data_type;
using plenum::reduce_op;
using plenum::detail::concat;
using rig::expect;

namespace {

constexpr int ranks = 4;

constexpr std::pair<ncclDataType_t, data_type> types[] = {
    {ncclChar, data_type::int8},           {ncclUint8, data_type::uint8},
    {ncclInt, data_type::int32},           {ncclUint32, data_type::uint32},
    {ncclInt64, data_type::int64},         {ncclUint64, data_type::uint64},
    {ncclHalf, data_type::float16},        {ncclFloat, data_type::float32},
    {ncclDouble, data_type::float64},      {ncclBfloat16, data_type::bfloat16},
    {ncclFloat8e4m3, data_type::fp8_e4m3}, {ncclFloat8e5m2, data_type::fp8_e5m2}};

bool can_run([[maybe_unused]] const numbers::format& kind, [[maybe_unused]] reduce_op op) {
#if defined(__CUDACC__)
  return true;
#else
  return numbers::is_compiled(kind, op);
#endif
}

/// The three reductions, out of place and in place.
void check_reductions(ncclComm_t comm, ncclDataType_t type, ncclRedOp_t op, std::size_t size,
                      const bytes& input, const bytes& total) {
  const int me = nccl_rig::rank_of(comm);
  const std::size_t count = input.size() / size;
  const std::size_t share = count / ranks;
  const std::size_t first = static_cast<std::size_t>(me) * share;
  const std::string what = concat("type ", int{type}, " under ", int{op});
  const stripe stream;
  const block in(input);
  const block outs[] = {block(poison(total.size())),
                        block(poison(total.size())),
                        block(poison(share * size)),
                        block(input),
                        block(input),
                        block(input)};
  const auto at = [&](int index) { return outs[index].data(); };
  SUCCEEDS(ncclAllReduce(in.data(), at(0), count, type, op, comm, stream));
  SUCCEEDS(ncclReduce(in.data(), me == 1 ? at(1) : nullptr, count, type, op, 1, comm, stream));
  SUCCEEDS(ncclReduceScatter(in.data(), at(2), share, type, op, comm, stream));
  SUCCEEDS(ncclGroupStart());
  SUCCEEDS(ncclAllReduce(at(3), at(3), count, type, op, comm, stream));
  SUCCEEDS(ncclReduce(at(4), at(4), count, type, op, 1, comm, stream));
  SUCCEEDS(ncclReduceScatter(at(5), at(5) + first * size, share, type, op, comm, stream));
  SUCCEEDS(ncclGroupEnd());
  stream.finish();

  const bytes own = slice(total, size, first, share);
  expect(in.read() == input, "the input of " + what);
  expect(outs[0].read() == total && outs[3].read() == total, "all-reduce of " + what);
  expect(outs[1].read() == (me == 1 ? total : poison(total.size())), "reduce of " + what);
  expect(outs[4].read() == (me == 1 ? total : input), "reduce in place of " + what);
  expect(outs[2].read() == own && slice(outs[5].read(), size, first, share) == own,
         "reduce-scatter of " + what);
}

}  // namespace

TEST_CASE("every type is reduced by every operation, and an integer's average wraps first") {
  EACH_LAYOUT();
  CHECK(on_all(where, [](ncclComm_t comm, int me) {
    constexpr std::pair<ncclRedOp_t, reduce_op> operations[] = {{ncclSum, reduce_op::sum},
                                                                {ncclProd, reduce_op::product},
                                                                {ncclMax, reduce_op::maximum},
                                                                {ncclMin, reduce_op::minimum},
                                                                {ncclAvg, reduce_op::mean}};
    for (const auto& [type, code] : types) {
      for (auto [op, name] : operations) {
        const numbers::format& kind = numbers::format_of(code);
        if (op == ncclAvg && kind.is_integer()) name = reduce_op::sum;
        if (!can_run(kind, name)) continue;
        const numbers::inputs all(kind, name, ranks, 132);
        check_reductions(comm, type, op, kind.size, all.of(me),
                         kind.encode(all.fold(ranks), op == ncclAvg ? ranks : 1));
      }
    }
  }));
}

#if defined(__CUDACC__)
TEST_CASE("a graph replays a sum, a sum of multiples and grouped messages") {
  EACH_LAYOUT();
  const auto body = [](ncclComm_t comm, int me, rig::common& shared) {
    // Nobody sets up or frees memory while a peer's kernel waits.
    const auto await_all_ranks = [&](int times) {
      ++shared.counters[0];
      rig::await(shared.counters[0], times * ranks);
    };
    const stripe stream;
    const block in(poison(16));
    const block outs[] = {block(poison(16)), block(poison(4)), block(poison(16))};
    int factor = me + 1;
    ncclRedOp_t scaled = ncclSum;
    SUCCEEDS(ncclRedOpCreatePreMulSum(&scaled, &factor, ncclInt, ncclScalarHostImmediate, comm));
    const auto enqueue = [&] {
      SUCCEEDS(ncclAllReduce(in.data(), outs[0].data(), 4, ncclInt, ncclSum, comm, stream));
      SUCCEEDS(ncclReduceScatter(in.data(), outs[1].data(), 1, ncclInt, scaled, comm, stream));
      SUCCEEDS(ncclGroupStart());
      SUCCEEDS(ncclSend(in.data(), 4, ncclInt, (me + 1) % ranks, comm, stream));
      SUCCEEDS(ncclRecv(outs[2].data(), 4, ncclInt, (me + 3) % ranks, comm, stream));
      SUCCEEDS(ncclGroupEnd());
    };
    const rig::graph graph = rig::capture(stream, enqueue);
    SUCCEEDS(ncclRedOpDestroy(scaled, comm));
    await_all_ranks(1);

    for (const int base : {10, 500}) {
      const auto four = [](int value) { return ints({value, value, value, value}); };
      in.write(four(base + me));
      rig::cuda(cudaGraphLaunch(graph.get(), stream));
      stream.finish();
      expect(outs[0].read() == four(4 * base + 6), "the sum");
      expect(outs[1].read() == ints({10 * base + 20}), "the sum of multiples");
      expect(outs[2].read() == four(base + (me + 3) % ranks), "the message");
    }
    await_all_ranks(2);
  };
  CHECK(rig::all_succeeded(nccl_rig::run_job(where, body)));
}
#endif

TEST_CASE("each rank's factor scales its own elements, from the host or the device") {
  EACH_LAYOUT();
  CHECK(on_all(where, [](ncclComm_t comm, int me) {
    for (const auto& [type, code] : types) {
      const numbers::format& kind = numbers::format_of(code);
      if (!can_run(kind, reduce_op::sum)) continue;
      const auto factor_of = [&](int rank) {
        return kind.is_integer() ? 3 + rank : 1 - 2 * (rank % 2);
      };
      numbers::inputs all(kind, reduce_op::sum, ranks, 132);
      const bytes input = all.of(me);
      for (int rank = 0; rank < ranks; ++rank) {
        for (exact& value : all[rank]) {
          value = kind.combine(reduce_op::product, value, factor_of(rank));
        }
      }

      bytes factor = kind.encode({factor_of(me)});
      const block late(poison(kind.size));
      ncclRedOp_t op = ncclSum;
      SUCCEEDS(
          me < 2 ? ncclRedOpCreatePreMulSum(&op, factor.data(), type, ncclScalarHostImmediate, comm)
                 : ncclRedOpCreatePreMulSum(&op, late.data(), type, ncclScalarDevice, comm));
      late.write(std::exchange(factor, poison(kind.size)));
      check_reductions(comm, type, op, kind.size, input, kind.encode(all.fold(ranks)));
      SUCCEEDS(ncclRedOpDestroy(op, comm));
    }
  }));
}

TEST_CASE("an operation may be destroyed before its group ends, and is invalid afterwards") {
  CHECK(on_all(nccl_rig::layout::processes, [](ncclComm_t comm, int me) {
    const stripe stream;
    const block x(ints({1, 2}));
    ncclRedOp_t op = ncclSum;
    SUCCEEDS(ncclRedOpCreatePreMulSum(&op, &me, ncclInt, ncclScalarHostImmediate, comm));
    GIVES(ncclInvalidArgument, "another type",
          ncclAllReduce(x.data(), x.data(), 2, ncclFloat, op, comm, stream));
    SUCCEEDS(ncclGroupStart());
    SUCCEEDS(ncclAllReduce(x.data(), x.data(), 2, ncclInt, op, comm, stream));
    SUCCEEDS(ncclRedOpDestroy(op, comm));
    SUCCEEDS(ncclGroupEnd());
    stream.finish();
    expect(x.read() == ints({6, 12}), "the sum");
    GIVES(ncclInvalidArgument, "neither built in",
          ncclAllReduce(x.data(), x.data(), 2, ncclInt, op, comm, stream));
    GIVES(ncclInvalidArgument, "no live one", ncclRedOpDestroy(op, comm));
    GIVES(ncclInvalidArgument, "no live one", ncclRedOpDestroy(ncclSum, comm));
  }));
}

TEST_CASE("data moves as bytes, whatever types the ranks name, also in a window") {
  EACH_LAYOUT();
  const bool has_window = GENERATE(false, true);
  CHECK(on_all(where, [&](ncclComm_t comm, int me) {
    constexpr std::size_t size = 40'008;
    const numbers::inputs all(numbers::format_of(data_type::byte), {}, ranks, ranks * size);
    const auto type = me % 2 == 0 ? ncclDouble : ncclHalf;
    const std::size_t count = me % 2 == 0 ? size / 8 : size / 2;
    const auto index = static_cast<std::size_t>(me);
    const auto part = [&](int rank, std::size_t which) {
      return slice(all.of(rank), size, which, 1);
    };
    const auto from_all = [&](std::size_t which) {
      return part(0, which) + part(1, which) + part(2, which) + part(3, which);
    };
    const stripe stream;
    const block both(all.of(me) + poison(ranks * size));
    std::byte* const in = both.data();
    std::byte* const out = in + ranks * size;
    ncclWindow_t window = nullptr;
    void* handle = nullptr;
    if (has_window) {
      SUCCEEDS(
          ncclCommWindowRegister(comm, in, 2 * size * ranks, &window, NCCL_WIN_COLL_SYMMETRIC));
    }
    if (me == 2) SUCCEEDS(ncclCommRegister(comm, in, size, &handle));
    const auto check = [&](const char* what, const bytes& expected) {
      stream.finish();
      expect(both.read() == all.of(me) + expected + poison(ranks * size - expected.size()), what);
      both.write(all.of(me) + poison(ranks * size));
    };

    SUCCEEDS(ncclBroadcast(me == 2 ? in : nullptr, out, count, type, 2, comm, stream));
    check("broadcast", part(2, 0));
    SUCCEEDS(ncclBcast(me == 1 ? in : out, count, type, 1, comm, stream));
    check("bcast", me == 1 ? bytes() : part(1, 0));
    SUCCEEDS(ncclAllGather(in, out, count, type, comm, stream));
    check("all-gather", from_all(0));
    SUCCEEDS(ncclGather(in, out, count, type, 3, comm, stream));
    check("gather", me == 3 ? from_all(0) : bytes());
    SUCCEEDS(ncclScatter(in, out, count, type, 0, comm, stream));
    check("scatter", part(0, index));
    SUCCEEDS(ncclAlltoAll(in, out, count, type, comm, stream));
    check("all-to-all", from_all(index));

    const auto exchange = [&](const std::byte* from, std::byte* to) {
      SUCCEEDS(ncclGroupStart());
      for (int peer = 0; peer < ranks; ++peer, from += size, to += size) {
        SUCCEEDS(ncclGroupStart());
        SUCCEEDS(ncclSend(from, count, type, peer, comm, stream));
        SUCCEEDS(ncclRecv(to, count, type, peer, comm, stream));
        SUCCEEDS(ncclGroupEnd());
      }
      SUCCEEDS(ncclGroupEnd());
    };
    exchange(in, out);
    check("messages", from_all(index));

    SUCCEEDS(nccl_rig::settled(comm));

    SUCCEEDS(ncclCommWindowDeregister(comm, window));
    SUCCEEDS(ncclCommDeregister(comm, handle));
    if (me == 2) GIVES(ncclInvalidUsage, "ended already", ncclCommDeregister(comm, handle));
  }));
}

TEST_CASE("a refused call drops its group, and an empty collective needs no peer") {
  CHECK(on_all(nccl_rig::layout::processes, [](ncclComm_t comm, int me) {
    const stripe stream;
    const block x(ints({me}));
    void* const p = x.data();
    if (me == 0) {
      SUCCEEDS(ncclAllReduce(nullptr, nullptr, 0, ncclInt, ncclSum, comm, stream));
      SUCCEEDS(ncclBcast(nullptr, 0, ncclInt, 1, comm, stream));
      GIVES(ncclInvalidArgument, "no ncclDataType_t",
            ncclSend(p, 1, ncclNumTypes, 1, comm, stream));
      GIVES(ncclInvalidArgument, "the peer is 4", ncclRecv(p, 1, ncclInt, 4, comm, stream));
      GIVES(ncclInvalidArgument, "null address",
            ncclAllGather(p, nullptr, 1, ncclInt, comm, stream));
      GIVES(ncclInvalidArgument, "address space",
            ncclBcast(p, SIZE_MAX / 2, ncclInt, 0, comm, stream));
      GIVES(ncclInvalidArgument, "is null, destroyed",
            ncclBcast(p, 1, ncclInt, 0, nullptr, stream));
      GIVES(ncclInvalidUsage, "no group is open", ncclGroupEnd());

      SUCCEEDS(ncclGroupStart());
      SUCCEEDS(ncclAllReduce(p, p, 1, ncclInt, ncclMax, comm, stream));
      GIVES(ncclInvalidArgument, "the root is -1", ncclBcast(p, 1, ncclInt, -1, comm, stream));
      GIVES(ncclInvalidArgument, "the root is -1", ncclGroupEnd());

      ncclSimInfo_t estimate = NCCL_SIM_INFO_INITIALIZER;
      SUCCEEDS(ncclGroupStart());
      SUCCEEDS(ncclAllReduce(p, p, 1, ncclInt, ncclMax, comm, stream));
      GIVES(ncclInvalidUsage, "does not estimate", ncclGroupSimulateEnd(&estimate));
    }
    SUCCEEDS(ncclAllReduce(p, p, 1, ncclInt, ncclSum, comm, stream));
    stream.finish();
    expect(x.read() == ints({6}), "the sum");
  }));
}

TEST_CASE("ranks that disagree get an error that shows their calls") {
  EACH_LAYOUT();
  CHECK(on_all(where, [](ncclComm_t comm, int me) {
    const stripe stream;
    const block x(ints({1, 2, 3}));
    ncclAllReduce(x.data(), x.data(), me == 2 ? 2 : 3, ncclInt, ncclSum, comm, stream);
    stream.finish();
    GIVES(ncclInvalidUsage, "all_reduce(2 x int32, sum)", nccl_rig::settled(comm));
    GIVES(ncclInvalidUsage, "all_reduce(3 x int32, sum)", ncclCommFinalize(comm));
  }));
}

}  // namespace nccl_call_tests
