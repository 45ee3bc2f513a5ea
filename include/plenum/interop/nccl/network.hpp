#pragma once

// Whether the NCCL interface uses UCX, and on which devices.

#include <plenum/core/error.hpp>
#include <plenum/detail/util/text.hpp>
#include <plenum/interop/nccl/encryption.hpp>
#include <plenum/interop/nccl/name_list.hpp>
#include <plenum/transport/concepts.hpp>
#include <plenum/transport/detail/ucx_library.hpp>
#include <plenum/transport/ucx.hpp>

#include <glob.h>

#include <algorithm>
#include <cstddef>
#include <fstream>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace plenum::detail::nccl {

struct rdma_port {
  std::string device;
  std::string number;

  /// As UCX writes it.
  std::string name() const { return concat(device, ":", number); }
};

/// The active ports of the RDMA devices that the kernel shows in `folder`.
inline std::vector<rdma_port> list_rdma_ports(const std::string& folder) {
  glob_t found{};
  const std::unique_ptr<glob_t, void (*)(glob_t*)> owner(&found, globfree);
  glob((folder + "/*/ports/*").c_str(), 0, nullptr, &found);  // NOLINT(concurrency-mt-unsafe)
  std::vector<rdma_port> active;
  for (const std::string path : std::span(found.gl_pathv, found.gl_pathc)) {
    constexpr int active_state = 4;
    int state = 0;
    std::ifstream(path + "/state") >> state;
    if (state != active_state) continue;
    const std::string below = path.substr(folder.size() + 1);
    active.push_back({below.substr(0, below.find('/')), below.substr(below.rfind('/') + 1)});
  }
  return active;
}

/// Whether `NCCL_IB_HCA` allows a port. An entry is a device's name, and may go on with a colon and
/// a port's number. NCCL's further fields, for rails, are ignored.
inline bool admits_port(std::string_view list, const rdma_port& port) {
  return list_admits(list, [&](std::string_view entry, bool is_exact) {
    const std::string_view device = entry.substr(0, entry.find(':'));
    const std::string_view fields = entry.substr(std::min(device.size() + 1, entry.size()));
    const std::string_view number = fields.substr(0, fields.find(':'));
    return names(device, is_exact, port.device) && (number.empty() || number == port.number);
  });
}

/// The settings that bear on the choice.
struct network_settings {
  std::string_view net = setting("NCCL_NET");
  std::string_view ib_disable = setting("NCCL_IB_DISABLE");
  std::string_view ib_hca = setting("NCCL_IB_HCA");
  std::string_view ucx_net_devices = setting("UCX_NET_DEVICES");
  bool wants_encryption = encryption_choice::get().has_key();

  /// The devices for `transport::ucx::open`. Throws `unreachable` if UCX is not to be used.
  ///
  /// Unless `NCCL_NET` asks for UCX, they are RDMA ports only. Left to itself, UCX might take its
  /// own TCP, in place of plenum's.
  std::string choose_devices(const std::vector<rdma_port>& active) const {
    if (lower_case(net) == "socket") decline("NCCL_NET is ", net);
    if (parse_switch(ib_disable).value_or(true)) {
      decline("NCCL_IB_DISABLE is ", ib_disable.substr(0, 100));
    }
    if (wants_encryption) decline("ncclSetEncryption has set a key, and UCX does not encrypt");
    if (lower_case(net) == "ucx" && ib_hca.empty()) return {};
    if (active.empty()) decline("there is no RDMA device with an active port");

    std::string all;
    std::string chosen;
    for (const rdma_port& port : active) {
      all += concat(all.empty() ? "" : ",", port.name());
      if (admits(port)) chosen += concat(chosen.empty() ? "" : ",", port.name());
    }
    if (chosen.empty()) {
      decline(ib_hca.empty() ? "UCX_NET_DEVICES" : "NCCL_IB_HCA",
              " admits none of the active RDMA ports: ", all);
    }
    return chosen;
  }

 private:
  bool admits(const rdma_port& port) const {
    if (!ib_hca.empty()) return admits_port(ib_hca, port);
    if (ucx_net_devices.empty() || ucx_net_devices == "all") return true;
    return list_admits(ucx_net_devices, [&](std::string_view entry, bool /*is_exact*/) {
      return entry == port.name() || entry == port.device;
    });
  }

  template <class... Parts>
  [[noreturn]] static void decline(const Parts&... reason) {
    throw error(errc::unreachable, concat(reason...));
  }
};

/// `transport::ucx`, where NCCL's settings and the machine call for it.
struct chosen_ucx : transport::ucx {
  transport::network_address open(const transport::context& job) {
    const std::string devices =
        network_settings().choose_devices(list_rdma_ports("/sys/class/infiniband"));
    // Nobody has asked for UCX, so it must not be one that is known to abort on such devices.
    if (!devices.empty()) ucx_library::get().require_version(1, 16, "RDMA devices");
    return ucx::open(job, devices);
  }
};

}  // namespace plenum::detail::nccl
