#pragma once

#include <plenum/channel/detail/space_traits.hpp>
#include <plenum/interop/nccl/one_sided_job.hpp>
#include <plenum/interop/nccl/platform.hpp>
#include <plenum/memory/region.hpp>

#include <atomic>
#include <cstddef>
#include <mutex>
#include <vector>

namespace plenum::detail::nccl {

/// The tokens of one rank's windows. A word is used again, but never with the same number, so a
/// token stays revoked for good.
class window_tokens {
 public:
  window_token issue() {
    const std::scoped_lock lock(mutex_);
    if (free_.empty()) add_page();
    const window_token made{free_.back(), ++issued_};
    free_.pop_back();
    std::atomic_ref(*made.word).store(made.number);
    return made;
  }

  void revoke(const window_token& token) {
    const std::scoped_lock lock(mutex_);
    std::atomic_ref(*token.word).store(0);
    free_.push_back(token.word);
  }

 private:
  static constexpr std::size_t page_words = 512;

  void add_page() {
    pages_.push_back(space_traits<buffer_space>::allocate_fifo(page_words * sizeof(packet)));
    for (std::size_t i = 0; i < page_words; ++i) {
      free_.push_back(start_of<packet>(pages_.back()) + i);
    }
  }

  std::mutex mutex_;
  std::vector<region> pages_;  ///< The host writes them, and kernels read them.
  std::vector<packet*> free_;
  packet issued_ = 0;
};

}  // namespace plenum::detail::nccl
