#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/util/per_process.hpp>
#include <plenum/memory/region.hpp>
#include <plenum/transport/detail/ucx_abi.hpp>
#include <plenum/transport/detail/ucx_library.hpp>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

namespace plenum::detail {

/// UCX's hold on the network devices. Opening those is slow, so communicators share one.
class ucx_context {
 public:
  /// This process's context for `devices` and a job of about `ranks` ranks, by which UCX chooses
  /// among its kinds of connection. Throws `unreachable` if UCX cannot start.
  static std::shared_ptr<ucx_context> shared(const std::string& devices, int ranks) {
    struct registry {
      std::mutex mutex;
      std::map<std::string, std::weak_ptr<ucx_context>> by_settings;
    };
    const std::size_t peers = std::bit_ceil(static_cast<std::size_t>(std::max(ranks, 16)));
    auto& all = of_this_process<registry>();
    const std::scoped_lock lock(all.mutex);
    std::weak_ptr<ucx_context>& entry = all.by_settings[concat(peers, " ", devices)];
    std::shared_ptr<ucx_context> found = entry.lock();
    if (!found) entry = found = std::make_shared<ucx_context>(devices, peers);
    return found;
  }

  ucx_context(const std::string& devices, std::size_t peers) {
    void* read = nullptr;
    ucx_.require(ucx_.read_config(nullptr, nullptr, &read), "read its UCX_ variables");
    const std::unique_ptr<void, void (*)(void*)> config(read, ucx_.release_config);
    if (!devices.empty()) {
      ucx_.require(ucx_.modify_config(read, "NET_DEVICES", devices.c_str()), "use " + devices);
    }
    const ucp::context_params params{.expected_peers = peers};
    void* made = nullptr;
    ucx_.require(ucx_.create_context(ucp::major_version, ucp::minor_version, &params, read, &made),
                 "start");
    handle_.reset(made);
    ucx_.require(ucx_.query_context(made, &attributes_), "describe itself");
  }

  const ucx_library& library() const noexcept { return ucx_; }
  void* handle() const noexcept { return handle_.get(); }

  bool has_cuda() const noexcept {
    return (attributes_.memory_types >> static_cast<int>(ucp::memory_type::cuda) & 1U) != 0;
  }

 private:
  const ucx_library& ucx_ = ucx_library::get();
  std::unique_ptr<void, void (*)(void*)> handle_{nullptr, ucx_.destroy_context};
  ucp::context_attributes attributes_;
};

/// Memory that is registered with a context's devices.
class ucx_registration {
 public:
  /// Null if UCX cannot register it, as beyond the limit on locked memory.
  static std::shared_ptr<ucx_registration> of(std::shared_ptr<ucx_context> context,
                                              const region& memory) {
    auto made = std::make_shared<ucx_registration>(std::move(context), memory);
    return made->mapping_ == nullptr ? nullptr : made;
  }

  ucx_registration(std::shared_ptr<ucx_context> context, const region& memory)
      : context_(std::move(context)), is_on_device_(memory.device >= 0) {
    const ucp::map_params params{.start = memory.memory.get(), .bytes = memory.size};
    if (context_->library().map(context_->handle(), &params, &mapping_) != ucp::status::ok) {
      mapping_ = nullptr;
    }
  }

  ucx_registration(const ucx_registration&) = delete;
  ucx_registration& operator=(const ucx_registration&) = delete;

  ~ucx_registration() {
    if (mapping_ != nullptr) context_->library().unmap(context_->handle(), mapping_);
  }

  /// The parameters of a request within `registered`, or on other host memory if that is null.
  /// Naming host memory as such keeps UCX from asking CUDA, whose calls may block.
  static ucp::request_params params_for(const ucx_registration* registered) noexcept {
    using params = ucp::request_params;
    if (registered == nullptr) return {.mask = params::has_memory_type};
    return {.mask = params::has_mapping | (registered->is_on_device_ ? 0 : params::has_memory_type),
            .mapping = registered->mapping_};
  }

 private:
  std::shared_ptr<ucx_context> context_;
  bool is_on_device_;
  void* mapping_ = nullptr;
};

}  // namespace plenum::detail
