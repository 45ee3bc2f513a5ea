#pragma once

#include <plenum/collective/all_reduce.hpp>
#include <plenum/collective/broadcast.hpp>
#include <plenum/collective/reduce.hpp>
#include <plenum/collective/scan.hpp>
#include <plenum/core/error.hpp>
#include <plenum/detail/call/call.hpp>
#include <plenum/detail/call/signature.hpp>
#include <plenum/detail/enqueue/make_call.hpp>
#include <plenum/detail/enqueue/sign.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/readable.hpp>
#include <plenum/interop/any_call.hpp>
#include <plenum/op/element.hpp>
#include <plenum/op/functors.hpp>
#include <plenum/op/operation.hpp>

#include <complex>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <new>
#include <type_traits>
#include <utility>

/// Which reductions <plenum/instantiate.cuh> and <plenum/instantiate.hpp> compile: a constant
/// expression of a `data_type`, a `reduce_op`, and whether the call is a scan. Define it before
/// them.
#if !defined(PLENUM_INSTANTIATE_IF)
#define PLENUM_INSTANTIATE_IF(type, op, is_scan) true
#endif

namespace plenum::detail {

/// Maps the values of the enumeration `Code`, in order, to types.
template <class Code, class... Types>
struct code_table {
  static constexpr int size = sizeof...(Types);

  /// Calls `visitor.operator()<Type, code>()`.
  template <class Visitor>
  static void visit(Code code, const char* name, const Visitor& visitor) {
    const auto find = [&]<int... Index>(std::integer_sequence<int, Index...>) {
      return ((code == Code{Index} && (visitor.template operator()<Types, Code{Index}>(), true)) ||
              ...);
    };
    if (!find(std::make_integer_sequence<int, size>())) {
      throw_invalid_argument(static_cast<int>(code), " is no ", name, "; they are 0 to ", size - 1);
    }
  }
};

using any_elements = code_table<data_type, bool, std::byte, std::int8_t, std::uint8_t, std::int16_t,
                                std::uint16_t, std::int32_t, std::uint32_t, std::int64_t,
                                std::uint64_t, __nv_fp8_e4m3, __nv_fp8_e5m2, __half, __nv_bfloat16,
                                float, double, std::complex<float>, std::complex<double>>;

using any_operations = code_table<reduce_op, sum_op, product_op, minimum_op, maximum_op, mean_op,
                                  bit_and_op, bit_or_op, bit_xor_op, logical_and_op, logical_or_op>;

/// CUDA's small floats are only declared, unless their headers have been included.
template <class T>
concept complete = requires { sizeof(T); };

/// The code, size and alignment of an element type.
struct any_element {
  element_code code = element_code::user;
  std::uint32_t bytes = 0;
  std::size_t alignment = 0;

  static any_element of(data_type type) {
    any_element found;
    any_elements::visit(type, "data_type", [&]<class T, data_type>() {
      if constexpr (small_float<T>) {
        found.bytes = one_of<T, __half, __nv_bfloat16> ? 2 : 1;
        found = {element_code_of<T>(), found.bytes, found.bytes};
      } else {
        found = {element_code_of<T>(), sizeof(T), alignof(T)};
      }
    });
    return found;
  }

  void sign(signature& what) const noexcept {
    what.element = code;
    what.element_bytes = bytes;
    what.operation = operation_code::sum;  // as a typed call has it
  }
};

/// Storage for the reduction object of any built-in type and operation.
class any_reduction {
 public:
  template <class Reduction>
  void hold(const Reduction& reduction) noexcept {
    static_assert(sizeof(Reduction) <= sizeof(bytes_) && std::is_trivially_copyable_v<Reduction>);
    new (bytes_) Reduction(reduction);
  }

  /// Stores the reduction that `args` asks for, and gives `made` its entry points.
  template <class Space, class... Transports>
  void bind(call& made, const any_call& args) {
    const auto bind_like = [&]<const collective & Like>() {
      any_elements::visit(args.type, "data_type", [&]<class T, data_type Type>() {
        any_operations::visit(args.op, "reduce_op", [&]<class Op, reduce_op Name>() {
          made.signature.operation = Op::code;
          choose<Like, T, Op, PLENUM_INSTANTIATE_IF(Type, Name, Like.pattern.is_scan), Space,
                 Transports...>(made, args.initial);
        });
      });
    };
    // Collectives with the same kind of reduction share their entry points.
    const pattern& kind = args.collective.pattern;
    if (!kind.folds) {
      return bind_reduction<broadcast_collective, byte_copy, Space, Transports...>(made);
    }
    if (kind.has_init) return bind_like.template operator()<exclusive_scan_collective>();
    if (kind.is_scan) return bind_like.template operator()<inclusive_scan_collective>();
    if (args.collective.work == island_work::table) {
      return bind_like.template operator()<reduce_collective>();
    }
    bind_like.template operator()<all_reduce_collective>();
  }

 private:
  template <const collective& Like, class T, class Op, bool IsWanted, class Space,
            class... Transports>
  void choose(call& made, [[maybe_unused]] const void* initial) {
    if constexpr (!IsWanted) {
      throw_unavailable(made, "was left out; let PLENUM_INSTANTIATE_IF admit it");
    } else if constexpr (!complete<T>) {
      throw_unavailable(
          made, "was left out; include CUDA's header for it before <plenum/instantiate.hpp>");
    } else if constexpr (std::same_as<decltype(reduction_of<T>(Op())), no_reduction>) {
      throw_unavailable(made, "is not defined; pass an operation that fits the type");
    } else {
      constexpr bool needs_init = Like.pattern.has_init;
      if (needs_init && initial == nullptr) {
        throw_invalid_argument("exclusive_scan needs an initial value");
      }
      if constexpr (needs_init) {
        require_readable(initial, 1, "initial value", "pass a pointer to a host variable");
        made.signature.root = sign_init(load_as<T>(initial));
      }
      const auto reduction = reduction_for<Like, T>(Op(), needs_init ? load_as<T>(initial) : T());
      hold(reduction);
      bind_reduction<Like, std::remove_const_t<decltype(reduction)>, Space, Transports...>(made);
    }
  }

  [[noreturn]] static void throw_unavailable(const call& made, const char* reason) {
    const signature& what = made.signature;
    throw_invalid_argument(made.collective->name, " of ", name_element(what), " under ",
                           name_operation(what), " ", reason);
  }

  alignas(std::max_align_t) std::byte bytes_[48] = {};
};

}  // namespace plenum::detail
