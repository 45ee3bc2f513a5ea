#include "interop/nccl/rig.hpp"

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#if defined(__CUDACC__)
// NVIDIA declares it among its device-side headers.
extern "C" ncclResult_t ncclCommQueryProperties(ncclComm_t comm, void* properties);
#endif

namespace nccl_query_tests {

using nccl_rig::block;
using nccl_rig::ints;
using nccl_rig::layout;
using nccl_rig::on_all;
using nccl_rig::stripe;
using rig::expect;

TEST_CASE("each collective takes a config, or none") {
  CHECK(on_all(layout::threads, [](ncclComm_t comm, int me) {
    const stripe stream;
    const block in(ints({me, 10 + me, 20 + me, 30 + me}));
    const block out(ints({-1, -1, -1, -1}));
    const void* const from = in.data();
    void* const to = out.data();
    const int tens = 10 * me;
    const auto gives = [&](ncclResult_t result, const std::vector<numbers::exact>& expected) {
      SUCCEEDS(result);
      stream.finish();
      std::vector<numbers::exact> whole = expected;
      whole.resize(4, -1);
      expect(out.read() == ints(whole), "the result");
      out.write(ints({-1, -1, -1, -1}));
    };
    const auto at_root = [&](const std::vector<numbers::exact>& values) {
      return me == 1 ? values : std::vector<numbers::exact>();
    };
    ncclCollConfig_t limited = NCCL_COLLCONFIG_INITIALIZER;
    limited.maxCTAs = 2;
    limited.algSelection = "Ring";
    for (const ncclCollConfig_t* config : {&limited, static_cast<ncclCollConfig_t*>(nullptr)}) {
      gives(ncclAllReduceConfig(from, to, 2, ncclInt, ncclMax, comm, stream, config), {3, 13});
      gives(ncclReduceConfig(from, to, 1, ncclInt, ncclSum, 1, comm, stream, config), at_root({6}));
      gives(ncclReduceScatterConfig(from, to, 1, ncclInt, ncclMin, comm, stream, config), {tens});
      gives(ncclBroadcastConfig(from, to, 2, ncclInt, 2, comm, stream, config), {2, 12});
      gives(ncclAllGatherConfig(from, to, 1, ncclInt, comm, stream, config), {0, 1, 2, 3});
      gives(ncclGatherConfig(from, to, 1, ncclInt, 1, comm, stream, config), at_root({0, 1, 2, 3}));
      gives(ncclScatterConfig(from, to, 1, ncclInt, 3, comm, stream, config), {tens + 3});
      gives(ncclAlltoAllConfig(from, to, 1, ncclInt, comm, stream, config),
            {tens, tens + 1, tens + 2, tens + 3});
    }
  }));
}

TEST_CASE("a collective's config is checked, limits its blocks, and has its event recorded") {
  const auto body = [](ncclComm_t comm, int me) {
    const stripe stream;
    const block x(ints({me}));
    ncclCollConfig_t config{};
    const auto call = [&] {
      return ncclAllReduceConfig(x.data(), x.data(), 1, ncclInt, ncclSum, comm, stream, &config);
    };
    GIVES(ncclInvalidArgument, "start it as NCCL_COLLCONFIG_INITIALIZER", call());
    config = NCCL_COLLCONFIG_INITIALIZER;
    config.maxCTAs = 0;
    GIVES(ncclInvalidArgument, "maxCTAs is 0", call());
    config.maxCTAs = 1;
#if defined(__CUDACC__)
    // Only an event that has been recorded has a time.
    cudaEvent_t& event = config.launchCompletionEvent;
    float time = 0;
    rig::cuda(cudaEventCreate(&event));
    SUCCEEDS(call());
    stream.finish();
    expect(cudaEventElapsedTime(&time, event, event) == cudaSuccess, "a recorded event");
    config.maxCTAs = 1 + me;
    call();
    stream.finish();
    GIVES(ncclInvalidUsage, "max_blocks{4}", nccl_rig::settled(comm));
#else
    int records = 0;
    config.launchCompletionEvent = reinterpret_cast<cudaEvent_t>(&records);
    SUCCEEDS(call());
    expect(records == 1, "a recorded event");
#endif
  };
  CHECK(on_all(layout::processes, body));
}

TEST_CASE("a communicator tells its properties, its memory and its windows") {
  const auto body = [](ncclComm_t comm, int me) {
    // The layout of ncclCommProperties_t, as words, with one more that is not the library's.
    std::vector<std::int32_t> words(37, -1);
    const auto query = [&] {
#if defined(__CUDACC__)
      return ncclCommQueryProperties(comm, words.data());
#else
      return ncclCommQueryProperties(
          comm, reinterpret_cast<plenum::detail::nccl::properties*>(words.data()));
#endif
    };
    GIVES(ncclInvalidArgument, "NCCL_COMM_PROPERTIES_INITIALIZER", query());
    words[0] = 36 * sizeof(words[0]);
    words[1] = 0;
    words[2] = static_cast<std::int32_t>(NCCL_API_MAGIC);
    SUCCEEDS(query());
    expect(words[4] == me && words[5] == 4 && words[10] == 2,
           "the rank, the ranks and the islands");
    expect((words[8] & 0xffff) == 0 && words[35] == 0 && words[36] == -1, "no device API");
    const int hash = words[14] / 2;
    nccl_rig::expect_members(comm, hash, {hash, hash, hash, hash});

    const auto held = [&](ncclCommMemStat_t which) {
      std::uint64_t bytes = 1;
      SUCCEEDS(ncclCommMemStats(comm, which, &bytes));
      return bytes;
    };
    const std::uint64_t at_first = held(ncclStatGpuMemTotal);
    expect(!rig::on_device || (at_first > 40 << 20 && at_first <= 64 << 20), "the scratch area");
    const stripe stream;
    const block x(numbers::poison(4096));
    SUCCEEDS(ncclAlltoAll(x.data(), x.data(), 1024, ncclChar, comm, stream));
    stream.finish();
    expect(held(ncclStatGpuMemTotal) >= at_first + 4096, "a copy of the input too");
    expect(held(ncclStatGpuMemSuspended) == 0, "not suspended");

    ncclWindow_t window = nullptr;
    void* memory = nullptr;
    SUCCEEDS(ncclCommWindowRegister(comm, x.data(), 4096, &window, NCCL_WIN_DEFAULT));
    SUCCEEDS(ncclWinGetUserPtr(comm, window, &memory));
    expect(memory == x.data(), "the window's memory");
    SUCCEEDS(ncclCommWindowDeregister(comm, window));
    GIVES(ncclInvalidArgument, "window has ended", ncclWinGetUserPtr(comm, window, &memory));
  };
  CHECK(on_all(layout::hosts, body));
}

TEST_CASE("a suspended communicator gives up its scratch memory, and works again once resumed") {
  EACH_LAYOUT();
  CHECK(on_all(where, [&](ncclComm_t comm, int me) {
    const auto held = [&](ncclCommMemStat_t which) {
      std::uint64_t bytes = 1;
      SUCCEEDS(ncclCommMemStats(comm, which, &bytes));
      return bytes;
    };
    const stripe stream;
    constexpr std::size_t count = 400'000;
    const block x(nccl_rig::ints(std::vector<numbers::exact>(count, me + 1)));
    const auto sum = [&] {
      return ncclAllReduce(x.data(), x.data(), count, ncclInt, ncclSum, comm, stream);
    };
    SUCCEEDS(sum());
    SUCCEEDS(ncclAlltoAll(x.data(), x.data(), 1024, ncclInt, comm, stream));  // copies its input
    const std::uint64_t total = held(ncclStatGpuMemTotal);
    const std::uint64_t freed = held(ncclStatGpuMemSuspend);
    const bool has_scratch = rig::on_device && where != layout::threads;
    expect(freed >= (has_scratch ? 40U << 20 : 16U << 10), "what can be freed");

    if (me == 0) {  // The threads of a process share its last error.
      GIVES(ncclInvalidUsage, "is not suspended", ncclCommResume(comm));
      GIVES(ncclInvalidArgument, "pass NCCL_SUSPEND_MEM", ncclCommSuspend(comm, 2));
    }
    SUCCEEDS(ncclCommSuspend(comm, NCCL_SUSPEND_MEM));
    expect(held(ncclStatGpuMemSuspended) == 1 && held(ncclStatGpuMemSuspend) == freed &&
               held(ncclStatGpuMemPersist) == total - freed && held(ncclStatGpuMemTotal) == total,
           "the statistics of a suspended communicator");
    if (me == 0) {
      GIVES(ncclInvalidUsage, "suspended already", ncclCommSuspend(comm, NCCL_SUSPEND_MEM));
      GIVES(ncclInvalidUsage, "call ncclCommResume", sum());
    }

    SUCCEEDS(ncclCommResume(comm));
    SUCCEEDS(sum());
    stream.finish();
    expect(x.read() == nccl_rig::ints(std::vector<numbers::exact>(count, 40)), "the second sum");
  }));
}

TEST_CASE("parameters can be listed and read") {
  CHECK(nccl_rig::alone([] {
    const char** names = nullptr;
    int length = 0;
    SUCCEEDS(ncclParamGetAllParameterKeys(&names, &length));
    expect(length == 11 && names[3] == std::string_view("NCCL_SOCKET_IFNAME"), "the names");

    const char* text = nullptr;
    SUCCEEDS(ncclParamGetParameter(names[3], &text, &length));
    expect(text == std::string_view("lo") && length == 2, "a value by its name");
    ncclParamHandle_t handle = nullptr;
    GIVES(ncclInvalidArgument, "no parameter \"NCCL_ALGO\"", ncclParamBind(&handle, "NCCL_ALGO"));
    GIVES(ncclInvalidArgument, "not from ncclParamBind", ncclParamGetStr(handle, &text));
    SUCCEEDS(ncclParamBind(&handle, names[3]));
    SUCCEEDS(ncclParamGetStr(handle, &text));
    expect(text == std::string_view("lo"), "a value by its handle");

    std::string copy = "xxxx";
    GIVES(ncclInvalidArgument, "needs 3 bytes", ncclParamGet(handle, copy.data(), 2, &length));
    SUCCEEDS(ncclParamGet(handle, copy.data(), 4, &length));
    expect(copy == std::string("lo\0x", 4) && length == 3, "a copy");
    std::int32_t number = 0;
    GIVES(ncclInvalidArgument, "is text", ncclParamGetI32(handle, &number));
  }));
}

TEST_CASE("what is not offered fails with a reason, and with its group") {
  CHECK(nccl_rig::alone([] {
    ncclComm_t comm = nullptr;
    SUCCEEDS(ncclCommInitAll(&comm, 1, nullptr));
    SUCCEEDS(ncclGroupStart());
    SUCCEEDS(ncclGroupStart());
    GIVES(ncclInvalidUsage, "does not estimate", ncclGroupSimulateEnd(nullptr));
    GIVES(ncclInvalidUsage, "does not estimate", ncclGroupEnd());
    SUCCEEDS(ncclCommDestroy(comm));
  }));
}

}  // namespace nccl_query_tests
