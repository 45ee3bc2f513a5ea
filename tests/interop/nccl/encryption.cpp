#include "interop/nccl/rig.hpp"
#include "support/job.hpp"

#include <string>

namespace nccl_encryption_tests {

using nccl_rig::set;

namespace {

const std::string key(32, 'k');

ncclResult_t choose(int mode, const char* psk) {
  ncclEncryptionConfig_t config = NCCL_ENCRYPTION_CONFIG_INITIALIZER;
  config.mode = mode;
  config.psk = psk;
  return ncclSetEncryption(&config);
}

}  // namespace

TEST_CASE("ncclSetEncryption refuses what NCCL does, and a switch that would undo it") {
  CHECK(nccl_rig::alone([] {
    const ncclEncryptionConfig_t zeroed{};
    GIVES(ncclInvalidArgument, "NCCL_ENCRYPTION_CONFIG_INITIALIZER", ncclSetEncryption(&zeroed));
    GIVES(ncclInvalidArgument, "mode is 2", choose(2, key.c_str()));
    GIVES(ncclInvalidArgument, "psk has 0", choose(NCCL_ENCRYPTION_MODE_PSK, nullptr));
    GIVES(ncclInvalidArgument, "psk has 31", choose(NCCL_ENCRYPTION_MODE_PSK, key.c_str() + 1));

    ncclComm_t comm = nullptr;
    set("PLENUM_ENCRYPT", "0");
    SUCCEEDS(choose(NCCL_ENCRYPTION_MODE_PSK, key.c_str()));
    GIVES(ncclInvalidUsage, "but PLENUM_ENCRYPT", ncclCommInitAll(&comm, 1, nullptr));
    SUCCEEDS(ncclSetEncryption(nullptr));
    SUCCEEDS(ncclCommInitAll(&comm, 1, nullptr));
    SUCCEEDS(ncclCommDestroy(comm));
  }));
}

TEST_CASE("ranks with one key join by an id, or at NCCL_COMM_ID without another secret") {
  const std::string address = GENERATE(false, true) ? "127.0.0.1:" + rig::listener().port : "";
  CHECK(rig::all_succeeded(nccl_rig::run({0, 1}, [&](int rank, rig::common& shared) {
    set("PLENUM_ENCRYPT", "always");
    set("PLENUM_HOST_ID", std::to_string(rank));
    set("NCCL_COMM_ID", address);
    std::string own = key;
    SUCCEEDS(choose(NCCL_ENCRYPTION_MODE_PSK, own.c_str()));
    own.assign(own.size(), static_cast<char>('0' + rank));  // the call has made a copy
    ncclComm_t comm = nullptr;
    SUCCEEDS(ncclCommInitRank(&comm, 2, nccl_rig::shared_id(rank, shared), rank));
    nccl_rig::expect_members(comm, rank, {0, 1});
    SUCCEEDS(ncclCommDestroy(comm));
  })));
}

TEST_CASE("a rank that has the id but not the key, or that does not encrypt, fails the job") {
  const int first_mode = GENERATE(NCCL_ENCRYPTION_MODE_PSK, NCCL_ENCRYPTION_MODE_NONE);
  CHECK(rig::all_succeeded(nccl_rig::run({0, 1}, [&](int rank, rig::common& shared) {
    if (rank == 0) SUCCEEDS(choose(first_mode, key.c_str()));
    ncclComm_t comm = nullptr;
    const ncclResult_t result = ncclCommInitRank(&comm, 2, nccl_rig::shared_id(rank, shared), rank);
    const std::string cause = ncclGetLastError(nullptr);
    rig::expect(result != ncclSuccess && cause.find("ncclSetEncryption") != std::string::npos,
                cause);
  })));
}

}  // namespace nccl_encryption_tests
