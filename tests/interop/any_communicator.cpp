#include "interop/instantiate.hpp"
#include "interop/numbers.hpp"
#include "support/job.hpp"
#include "support/rig.hpp"

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace any_communicator_tests {

using numbers::bytes;
using numbers::operator+;
using numbers::format;
using numbers::poison;
using numbers::slice;
using plenum::data_type;
using plenum::reduce_op;
using plenum::detail::concat;
using rig::expect;
using rig::outcome;
using rig::refusal;

namespace {

using any =
    std::conditional_t<rig::on_device, plenum::any_communicator, plenum::any_host_communicator>;
constexpr int ranks = 4;

/// Runs one call at a time on fresh buffers.
class bench {
 public:
  explicit bench(any& comm) : comm_(comm), owner_(own_rank(comm)) {}

  CUstream_st* stream() const { return owner_.stream.get(); }

  /// Throws the failure of a call that has only been enqueued.
  void synchronize() const {
#if defined(__CUDACC__)
    comm_.synchronize(stream());
#endif
  }

  /// Whether `call(in, out)` turns a poisoned output into `expected`, and leaves its input alone.
  void check(const std::string& what, const bytes& input, const bytes& expected,
             const std::function<void(const void*, void*)>& call) const {
    const rig::memory in(owner_, input);
    const rig::memory out(owner_, poison(expected.size()));
    comm_.barrier(stream());  // a rank that is still in cudaFree would wait for its peer's message
    call(in.data(), out.data());
    owner_.finish();
    expect(!comm_.status() && out.read() == expected && in.read() == input, what);
  }

 private:
  static rig::communicator own_rank(const any& comm) {
    const int device = plenum::detail::access::state(comm)->device();
    return std::move(plenum::make_local<rig::communicator>(1, {.devices = {device}}).front());
  }

  any& comm_;
  rig::member owner_;
};

bool on_all(const std::string& places, const std::function<void(any&, const bench&)>& body) {
  return rig::all_succeeded(
      rig::run_job<any>(places, rig::job_options(),
                        [&](any& comm, rig::common& /*shared*/) { body(comm, bench(comm)); }));
}

void check_reductions(any& comm, const bench& on, const format& kind, reduce_op op) {
  constexpr std::size_t block = 33;
  constexpr std::size_t count = ranks * block;
  const int me = comm.rank();
  const auto index = static_cast<std::size_t>(me);
  const std::string what = concat(kind.name, " under operation ", static_cast<int>(op));
  const numbers::inputs all(kind, op, ranks, count);
  const bytes total = kind.encode(all.fold(ranks), op == reduce_op::mean ? ranks : 1);

  on.check("all_reduce of " + what, all.of(me), total, [&](const void* in, void* out) {
    comm.all_reduce(in, out, count, kind.type, op, on.stream());
  });
  on.check("reduce of " + what, all.of(me), me == 2 ? total : poison(8),
           [&](const void* in, void* out) {
             comm.reduce(in, out, count, kind.type, op, 2, on.stream(), {.reproducible = true});
           });
  on.check("reduce_scatter of " + what, all.of(me), slice(total, kind.size, index * block, block),
           [&](const void* in, void* out) {
             comm.reduce_scatter(in, out, block, kind.type, op, on.stream());
           });
  const std::vector<std::size_t> counts{100, 0, 2, 30};
  const std::size_t starts[] = {0, 100, 100, 102};
  on.check("reduce_scatter_v of " + what, all.of(me),
           slice(total, kind.size, starts[me], counts[index]), [&](const void* in, void* out) {
             comm.reduce_scatter_v(in, out, counts, kind.type, op, on.stream());
           });

  // What a scan's mean divides by is the typed calls' concern.
  if (!numbers::is_compiled(kind, op, true) || op == reduce_op::mean) return;
  const numbers::exact initial = 1;
  on.check("inclusive_scan of " + what, all.of(me), kind.encode(all.fold(me + 1)),
           [&](const void* in, void* out) {
             comm.inclusive_scan(in, out, count, kind.type, op, on.stream());
           });
  on.check("exclusive_scan of " + what, all.of(me), kind.encode(all.fold(me, &initial)),
           [&](const void* in, void* out) {
             comm.exclusive_scan(in, out, count, kind.type, kind.encode({initial}).data(), op,
                                 on.stream());
           });
}

void check_moves(any& comm, const bench& on, const format& kind) {
  constexpr std::size_t block = 5;
  const int me = comm.rank();
  const auto index = static_cast<std::size_t>(me);
  const data_type type = kind.type;
  const numbers::inputs all(numbers::format_of(data_type::byte), {}, ranks,
                            ranks * block * kind.size);
  const auto part = [&](int rank, std::size_t first, std::size_t count) {
    return slice(all.of(rank), kind.size, first, count);
  };
  const auto from_all = [&](std::size_t first, const std::vector<std::size_t>& counts) {
    bytes joined;
    for (int rank = 0; const std::size_t count : counts) {
      joined = joined + part(rank++, first, count);
    }
    return joined;
  };
  const auto check = [&](const char* call, const bytes& expected,
                         const std::function<void(const void*, void*)>& run) {
    on.check(concat(call, " of ", kind.name), all.of(me), expected, run);
  };
  const std::vector<std::size_t> uniform(ranks, block);
  const std::vector<std::size_t> uneven{3, 0, 5, 1};
  const std::size_t mine = uneven[index];
  const std::size_t starts[] = {0, 3, 3, 8};
  auto* const stream = on.stream();

  check("broadcast", part(1, 0, block), [&](const void* in, void* out) {
    comm.broadcast(me == 1 ? in : nullptr, out, block, type, 1, stream);
  });
  check("all_gather", from_all(0, uniform),
        [&](const void* in, void* out) { comm.all_gather(in, out, block, type, stream); });
  check("gather", me == 3 ? from_all(0, uniform) : poison(8),
        [&](const void* in, void* out) { comm.gather(in, out, block, type, 3, stream); });
  check("scatter", part(2, index * block, block),
        [&](const void* in, void* out) { comm.scatter(in, out, block, type, 2, stream); });
  check("all_to_all", from_all(index * block, uniform),
        [&](const void* in, void* out) { comm.all_to_all(in, out, block, type, stream); });
  check("all_gather_v", from_all(0, uneven),
        [&](const void* in, void* out) { comm.all_gather_v(in, out, uneven, type, stream); });
  check("gather_v",
        me != 0 ? poison(8) : part(3, 0, 1) + poison(kind.size) + part(2, 0, 5) + part(0, 0, 3),
        [&](const void* in, void* out) {
          if (me != 0) {
            return static_cast<void>(comm.gather_v(in, mine, nullptr, {}, type, 0, stream));
          }
          comm.gather_v(in, mine, out, uneven, type, 0, stream,
                        {.offsets = plenum::offsets{7, 99, 2, 0}});
        });
  check("scatter_v", part(1, starts[me], mine),
        [&](const void* in, void* out) { comm.scatter_v(in, uneven, out, mine, type, 1, stream); });
  check("all_to_all_v", from_all(starts[me], std::vector(ranks, mine)),
        [&](const void* in, void* out) {
          comm.all_to_all_v(in, uneven, out, std::vector(ranks, mine), type, stream);
        });
  const int left = (me + ranks - 1) % ranks;
  const std::size_t theirs = uneven[static_cast<std::size_t>(left)];
  check("send_recv", part(left, 0, theirs), [&](const void* in, void* out) {
    comm.send_recv(in, mine, (me + 1) % ranks, out, theirs, left, type, stream, {.tag = 7});
  });
  check("send and recv", part(me ^ 1, 0, block), [&](const void* in, void* out) {
    plenum::group([&] {
      comm.recv(out, block, type, me ^ 1, stream);
      comm.send(in, block, type, me ^ 1, stream);
    });
    comm.barrier(stream);
  });
}

}  // namespace

TEST_CASE("codes pick the reduction, or are refused with the reason") {
  const std::string places = GENERATE("a0 a0 a0 a0", "a0 a1 b2 b2");
  CAPTURE(places);
  CHECK(on_all(places, [](any& comm, const bench& on) {
    for (const format& kind : numbers::formats) {
      for (int number = 0; number <= static_cast<int>(reduce_op::logical_or); ++number) {
        const auto op = static_cast<reduce_op>(number);
        const bool is_compiled = numbers::is_compiled(kind, op);
        if (is_compiled && kind.has(op)) {
          check_reductions(comm, on, kind, op);
          continue;
        }
        const auto end = outcome::of([&] { comm.all_reduce(nullptr, nullptr, 0, kind.type, op); });
        expect(end == refusal(is_compiled ? "is not defined" : "was left out") &&
                   end == refusal(concat("all_reduce of ", kind.name, " under ")),
               end.message);
      }
    }
  }));
}

TEST_CASE("every type is moved by every collective") {
  const std::string places = GENERATE("a0 a0 a0 a0", "a0 a1 b2 b2");
  CAPTURE(places);
  CHECK(on_all(places, [](any& comm, const bench& on) {
    for (const format& kind : numbers::formats) check_moves(comm, on, kind);
  }));
}

TEST_CASE("a call by codes matches the same typed call, and differs from any other") {
  CHECK(on_all("a0 a0 a1 a1", [](any& comm, const bench& on) {
    const format& kind = numbers::format_of(data_type::int32);
    const numbers::inputs all(kind, reduce_op::sum, ranks, 1000);
    on.check("the sum", all.of(comm.rank()), kind.encode(all.fold(ranks)),
             [&](const void* in, void* out) {
               const std::span typed_in(static_cast<const std::int32_t*>(in), 1000);
               const std::span typed_out(static_cast<std::int32_t*>(out), 1000);
               struct {
                 any& comm;
                 CUstream_st* stream;
               } mine{comm, on.stream()};
               if (comm.rank() % 2 == 0) {
                 CALL(mine, all_gather, typed_in.first(250), typed_out);
                 CALL(mine, all_reduce, typed_in, typed_out);
               } else {
                 comm.all_gather(in, out, 250, kind.type, on.stream());
                 comm.all_reduce(in, out, 1000, kind.type, reduce_op::sum, on.stream());
               }
             });
    const data_type type = comm.rank() == 1 ? data_type::uint32 : data_type::int32;
    const auto end = outcome::of([&] {
      comm.all_reduce(nullptr, nullptr, 0, type, {}, on.stream());
      on.synchronize();
    });
    expect(end == rig::failure{plenum::errc::mismatch,
                               "0 x int32, sum); rank 1 at any_communicator.cpp:"},
           end.message);
  }));
}

TEST_CASE("bad codes and counts are refused, and the communicator goes on to split and shrink") {
  CHECK(on_all("a0 a0 a0 a0", [](any& comm, const bench& on) {
    const auto refuses = [](const char* text, const std::function<void()>& call) {
      const auto end = outcome::of(call);
      expect(end == refusal(text), concat(text, ": ", end.message));
    };
    on.check("nothing is written", poison(64), poison(64), [&](const void* in, void* out) {
      constexpr auto type = data_type::int32;
      refuses("18 is no data_type", [&] { comm.all_gather(in, out, 1, data_type{18}); });
      refuses("-1 is no reduce_op", [&] { comm.all_reduce(in, out, 1, type, reduce_op{-1}); });
      refuses("null address", [&] { comm.all_reduce(nullptr, out, 1, type); });
      refuses("address space",
              [&] { comm.all_gather(in, out, SIZE_MAX / 4 + 1, data_type::byte); });
      refuses("address space",
              [&] { comm.all_to_all_v(in, {SIZE_MAX, 2, 0, 0}, out, {0, 0, 0, 0}, type); });
      refuses("2 counts for 4 ranks", [&] { comm.all_gather_v(in, out, {1, 1}, type); });
      refuses("the root is 4", [&] { comm.broadcast(in, out, 1, type, 4); });
      refuses("the peer is -1", [&] { comm.send(in, 1, type, -1); });
      refuses("initial value", [&] { comm.exclusive_scan(in, out, 1, type, nullptr); });
      refuses("not aligned",
              [&] { comm.broadcast(in, static_cast<char*>(out) + 1, 1, data_type::float16, 0); });
      refuses("overlap", [&] { comm.all_to_all(out, out, 1, type); });
      refuses("overlap", [&] { comm.send_recv(out, 1, 0, out, 1, 0, type); });
      refuses("is empty", [&] { any().barrier(); });
    });
    any half = comm.split(comm.rank() % 2).shrink();
    const format& kind = numbers::format_of(data_type::int32);
    on.check("the half's sum", kind.encode({comm.rank()}),
             kind.encode({comm.rank() % 2 == 0 ? 2 : 4}), [&](const void* in, void* out) {
               half.all_reduce(in, out, 1, kind.type, {}, on.stream());
             });
  }));
}

}  // namespace any_communicator_tests
