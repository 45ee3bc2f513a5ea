#pragma once

// At -O1, g++ takes the empty dispatcher of CUB's scan for uninitialised.
#pragma GCC diagnostic push
#if !defined(__clang__)
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

#include <plenum/collective/range.hpp>
#include <plenum/detail/init/in_process.cuh>
#include <plenum/detail/util/cuda.cuh>

#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/tabulate_output_iterator.h>
#include <thrust/iterator/transform_iterator.h>
#include <thrust/iterator/transform_output_iterator.h>

#include <cstddef>
#include <memory>

// Reductions and scans over a range that is spread across the ranks, for device memory too.
// <plenum/plenum.cuh> does not include this, because CUB's device algorithms are slow to compile.

namespace plenum::detail {

template <class T, class Op>
struct total_op<device_space, T, Op> {
  Op op;

  const Op& plenum_wrapped() const { return op; }

  __device__ T operator()(const T& a, const T& b) const { return device_combine(op, a, b); }

  __device__ part_total<T> operator()(const part_total<T>& a, const part_total<T>& b) const {
    if (!a.exists || !b.exists) return a.exists ? a : b;
    return {device_combine(op, a.value, b.value), true};
  }
};

/// Reads the sequence of `initial` followed by the part's elements, each as a `part_total`.
template <class T, class Read>
struct total_reader {
  Read read;
  part_total<T> initial;

  __host__ __device__ part_total<T> operator()(std::size_t i) const {
    return i == 0 ? initial : part_total<T>{read(i - 1), true};
  }
};

/// An output function that stores only the last value of a scan.
template <class T>
struct keep_last {
  part_total<T>* total;
  std::ptrdiff_t last;

  __host__ __device__ void operator()(std::ptrdiff_t i, const part_total<T>& value) const {
    if (i == last) *total = value;
  }
};

/// Reads a part's elements, and combines the first with `carry`, the total of the lower ranks.
template <class T, class Read, class Op>
struct reader_with_carry {
  Read read;
  Op op;
  const part_total<T>* carry;

  __device__ T operator()(std::size_t i) const {
    return i == 0 ? op(*carry, part_total<T>{read(0), true}).value : read(i);
  }
};

template <class Result>
struct rounder {
  __host__ __device__ Result operator()(float total) const { return narrow<Result>(total); }
};

template <class T>
class range_part<device_space, T> {
 public:
  range_part(const rank_handle& rank, cudaStream_t stream)
      : rank_(rank),
        scope_(rank.device()),
        stream_(stream),
        total_(allocate(sizeof(part_total<T>))) {}

  device_span<part_total<T>> total() const {
    return {static_cast<part_total<T>*>(total_.get()), 1};
  }

  part_total<T> read_total() const {
    part_total<T> copy{};
    rank_.synchronize(stream_, false);

    check(cudaMemcpyAsync(&copy, total_.get(), sizeof(copy), cudaMemcpyDefault, stream_),
          "fetch a result");
    rank_.synchronize(stream_, false);
    return copy;
  }

  /// `DeviceReduce` reorders its operands, so a non-commutative operation uses a scan.
  template <bool Commutes, class Read, class Op>
  void reduce(const Read& read, std::size_t count, const Op& op, const part_total<T>& initial) {
    const auto totals = by_index(total_reader<T, Read>{read, initial});
    run([&](void* temp_storage, std::size_t& bytes) {
      if constexpr (Commutes) {
        return cub::DeviceReduce::Reduce(temp_storage, bytes, totals, total().data(), count + 1, op,
                                         part_total<T>{}, stream_);
      } else {
        const keep_last<T> last{total().data(), static_cast<std::ptrdiff_t>(count)};
        return cub::DeviceScan::InclusiveScan(temp_storage, bytes, totals,
                                              thrust::make_tabulate_output_iterator(last), op,
                                              count + 1, stream_);
      }
    });
  }

  template <bool Inclusive, class Result, class Read, class Out, class Op>
  void scan(const Read& read, std::size_t count, Out results, const Op& op) {
    const auto out = rounding_to<Result>(results);
    run([&](void* temp_storage, std::size_t& bytes) {
      if constexpr (Inclusive) {
        const reader_with_carry<T, Read, Op> values{read, op, total().data()};
        return cub::DeviceScan::InclusiveScan(temp_storage, bytes, by_index(values), out, op, count,
                                              stream_);
      } else {
        return cub::DeviceScan::ExclusiveScan(temp_storage, bytes, by_index(read), out, op,
                                              cub::FutureValue<T>(&total().data()->value), count,
                                              stream_);
      }
    });
  }

 private:
  template <class Read>
  static auto by_index(const Read& read) {
    return thrust::make_transform_iterator(thrust::counting_iterator<std::size_t>(0), read);
  }

  template <class Result, class Out>
  static auto rounding_to(Out out) {
    if constexpr (std::same_as<Result, T>) {
      return out;
    } else {
      return thrust::make_transform_output_iterator(out, rounder<Result>());
    }
  }

  std::shared_ptr<void> allocate(std::size_t bytes) const {
    void* memory = nullptr;
    check(cudaMallocAsync(&memory, bytes, stream_), "allocate room for a range");
    return {memory, [stream = stream_](void* start) { ignore(cudaFreeAsync(start, stream)); }};
  }

  template <class Algorithm>
  void run(const Algorithm& algorithm) const {
    std::size_t bytes = 0;
    check(algorithm(nullptr, bytes), "plan a pass over a range");
    check(algorithm(allocate(bytes).get(), bytes), "pass over a range");
  }

  const rank_handle& rank_;
  device_scope scope_;
  cudaStream_t stream_;
  std::shared_ptr<void> total_;
};

}  // namespace plenum::detail

#pragma GCC diagnostic pop
