#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/util/deadline.hpp>
#include <plenum/detail/util/text.hpp>

#include <mpi.h>

#include <atomic>
#include <chrono>
#include <memory>
#include <string_view>

namespace plenum::detail {

inline void check_mpi(int status, std::string_view doing) {
  if (status == MPI_SUCCESS) return;
  char text[MPI_MAX_ERROR_STRING] = {};
  int length = 0;
  MPI_Error_string(status, text, &length);
  throw error(errc::system, concat("MPI cannot ", doing, ": ", text));
}

inline bool mpi_is_running() noexcept {
  int has_begun = 0;
  int has_ended = 0;
  MPI_Initialized(&has_begun);
  MPI_Finalized(&has_ended);
  return has_begun != 0 && has_ended == 0;
}

inline int mpi_thread_level() noexcept {
  int level = MPI_THREAD_SINGLE;
  if (mpi_is_running()) MPI_Query_thread(&level);
  return level;
}

/// A duplicate of the user's `MPI_Comm`, which keeps plenum's messages apart from the user's.
///
/// It is cached as an attribute of the original. So a program can create any number of plenum
/// communicators, and messages that a failed one left unread stay on the duplicate.
class mpi_channel {
 public:
  /// Collective. Throws if some rank has not called it within `timeout`.
  static std::shared_ptr<mpi_channel> of(MPI_Comm original, std::chrono::duration<double> timeout) {
    await_all(original, timeout);
    static const int key = make_key();
    void* kept = nullptr;
    int is_kept = 0;
    check_mpi(MPI_Comm_get_attr(original, key, static_cast<void*>(&kept), &is_kept),
              "read an attribute");
    if (is_kept != 0) return *static_cast<owner*>(kept);

    auto made = std::make_shared<mpi_channel>(original);
    check_mpi(MPI_Comm_set_attr(original, key, std::make_unique<owner>(made).release()),
              "set an attribute");
    return made;
  }

  explicit mpi_channel(MPI_Comm original) {
    check_mpi(MPI_Comm_dup(original, &comm_), "duplicate the communicator");
    MPI_Comm_set_errhandler(comm_, MPI_ERRORS_RETURN);
    MPI_Comm_rank(comm_, &rank_);
    MPI_Comm_size(comm_, &size_);
  }

  MPI_Comm comm() const noexcept { return comm_; }
  int rank() const noexcept { return rank_; }
  int size() const noexcept { return size_; }

  bool takes_device_pointers() const noexcept { return takes_device_pointers_; }
  void set_takes_device_pointers(bool answer) noexcept { takes_device_pointers_ = answer; }

  /// A tag for one transport's incoming messages. Every MPI supports tags up to 32,767.
  int next_tag() noexcept { return static_cast<int>(tags_++ % 32'768); }

 private:
  using owner = std::shared_ptr<mpi_channel>;

  /// The duplicate is freed only along with the original, because that happens on a thread that may
  /// call MPI. If it is still in use then, it lasts until `MPI_Finalize`.
  static int make_key() {
    const auto drop = [](MPI_Comm /*original*/, int /*key*/, void* kept, void* /*extra*/) {
      const std::unique_ptr<owner> held(static_cast<owner*>(kept));
      return held->use_count() == 1 && mpi_is_running() ? MPI_Comm_free(&(*held)->comm_)
                                                        : MPI_SUCCESS;
    };
    int key = MPI_KEYVAL_INVALID;
    check_mpi(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, drop, &key, nullptr), "make a key");
    return key;
  }

  /// MPI's blocking calls have no timeout, so this barrier with a timeout precedes them.
  static void await_all(MPI_Comm original, std::chrono::duration<double> timeout) {
    MPI_Request arrival = MPI_REQUEST_NULL;
    check_mpi(MPI_Ibarrier(original, &arrival), "begin a barrier");
    const auto all_are_here = [&] {
      int is_done = 0;
      check_mpi(MPI_Test(&arrival, &is_done, MPI_STATUS_IGNORE), "end a barrier");
      return is_done != 0;
    };
    if (poll_until(after(timeout), all_are_here)) return;
    throw error(errc::timeout,
                concat("not all ranks of the MPI communicator called from_mpi within ",
                       name_duration(timeout)));
  }

  MPI_Comm comm_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 0;
  std::atomic<unsigned> tags_ = 0;
  std::atomic<bool> takes_device_pointers_ = false;
};

}  // namespace plenum::detail
