#pragma once

#include <plenum/core/config.hpp>
#include <plenum/detail/util/bytes.hpp>

#include <cstddef>

namespace plenum::detail {

/// A thread's share of `length` consecutive elements, which the threads of a `Block` hold together.
/// Each thread has `Packs` packs of `Pack` consecutive elements, which is a power of two. Packs
/// move as vectors if the buffer's address and length allow, and otherwise element by element.
template <class Block, class T, std::size_t Packs, std::size_t Pack>
class block_chunk {
 public:
  static constexpr std::size_t count = Packs * Pack;
  static constexpr std::size_t length = count * Block::threads;

  /// Where this thread's element `i` is in the chunk.
  PLENUM_EITHER_SIDE
  PLENUM_HOST_DEVICE static unsigned place(std::size_t i) {
    return static_cast<unsigned>(i / Pack * Pack * Block::threads + i % Pack) +
           Block::thread() * unsigned{Pack};
  }

  /// Loads the elements of `buffer` from `first` on, which is below `end`. Those from `end` on are
  /// zero, and are not read.
  PLENUM_HOST_DEVICE static block_chunk load(const T* buffer, std::size_t first, std::size_t end) {
    const T* const from = buffer + first;
    const auto valid = static_cast<unsigned>(lesser(end - first, length));
    block_chunk mine{};
    // With a branch for each pack, the GPU would not have all their loads in flight at once.
    if (has_whole_packs(from, valid)) [[likely]] {
      for_each_pack(valid, [&](std::size_t j, unsigned at) {
        mine.packs_[j] = read_element<pack>(reinterpret_cast<const std::byte*>(from + at));
      });
    } else {
      for_each_pack(valid, [&](std::size_t j, unsigned at) {
        mine.packs_[j] = load_elements(from + at, valid - at);
      });
    }
    return mine;
  }

  /// Stores the chunk in `buffer` from `first` on, but nothing from `end` on.
  PLENUM_HOST_DEVICE void store(T* buffer, std::size_t first, std::size_t end) const {
    T* const to = buffer + first;
    const auto valid = static_cast<unsigned>(lesser(end - first, length));
    if (has_whole_packs(to, valid)) [[likely]] {
      for_each_pack(valid, [&](std::size_t j, unsigned at) { store_whole(to + at, packs_[j]); });
    } else {
      for_each_pack(valid, [&](std::size_t j, unsigned at) {
        store_elements(to + at, valid - at, packs_[j]);
      });
    }
  }

  PLENUM_HOST_DEVICE T get(std::size_t i) const { return packs_[i / Pack].get(i % Pack); }
  PLENUM_HOST_DEVICE void set(std::size_t i, const T& value) {
    packs_[i / Pack].set(i % Pack, value);
  }

 private:
  using pack = raw_array<T, Pack, lesser(16, Pack * sizeof(T))>;

  PLENUM_HOST_DEVICE static bool has_whole_packs(const T* start, unsigned valid) {
    return (address_of(start) % pack::alignment | valid % Pack) == 0;
  }

  template <class Visit>
  PLENUM_HOST_DEVICE static void for_each_pack(unsigned valid, const Visit& visit) {
    PLENUM_UNROLL
    for (std::size_t j = 0; j < Packs; ++j) {
      if (const unsigned at = place(j * Pack); at < valid) visit(j, at);
    }
  }

  /// The compiler splits some plain stores of 16 bytes in two.
  PLENUM_HOST_DEVICE static void store_whole(T* to, const pack& mine) {
#if defined(__CUDA_ARCH__)
    if constexpr (sizeof(pack) == sizeof(uint4)) {
      return __stwb(reinterpret_cast<uint4*>(to), load_as<uint4>(&mine));
    }
#endif
    write_element(reinterpret_cast<std::byte*>(to), mine);
  }

  PLENUM_OUTLINED PLENUM_HOST_DEVICE static pack load_elements(const T* from, unsigned most) {
    pack mine{};
    PLENUM_UNROLL
    for (std::size_t i = 0; i < Pack; ++i) {
      if (i < most) mine.set(i, read_element<T>(reinterpret_cast<const std::byte*>(from + i)));
    }
    return mine;
  }

  PLENUM_OUTLINED PLENUM_HOST_DEVICE static void store_elements(T* to, unsigned most, pack mine) {
    PLENUM_UNROLL
    for (std::size_t i = 0; i < Pack; ++i) {
      if (i < most) write_element(reinterpret_cast<std::byte*>(to + i), mine.get(i));
    }
  }

  pack packs_[Packs];
};

}  // namespace plenum::detail
