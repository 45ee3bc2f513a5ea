#pragma once

#include <plenum/core/error.hpp>
#include <plenum/detail/enqueue/value_digest.hpp>
#include <plenum/detail/util/bytes.hpp>
#include <plenum/detail/util/text.hpp>

#include <cxxabi.h>
#include <link.h>

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <typeinfo>

// Identifies a user's types and functors in a way that other processes can compare.

namespace plenum::detail {

/// Demangles a type's name, which the C++ ABI makes the same under all compilers. Libraries' inline
/// namespaces are removed, because Thrust's depends on the GPU architectures that a file is built
/// for.
[[gnu::cold]] inline std::string portable_name(const char* mangled) {
  const std::unique_ptr<char, void (*)(void*)> demangled(
      abi::__cxa_demangle(mangled, nullptr, nullptr, nullptr), std::free);
  std::string name = demangled ? demangled.get() : mangled;
  for (const char* start : {"::__", "::_V_", "::THRUST_"}) {
    for (std::size_t at = 0; (at = name.find(start, at)) != std::string::npos;) {
      const std::size_t end = name.find_first_of(":<>(), ", at + 2);
      if (end != std::string::npos && name[end] == ':') {
        name.erase(at, end - at);
      } else {
        at += 2;
      }
    }
  }
  for (std::size_t at = 0; (at = name.find("> >", at)) != std::string::npos;) name.erase(at + 1, 1);
  return name;
}

/// A name that differs for any two types of a program, lambdas included. Only named types get the
/// same name under all compilers, since each compiler numbers lambdas in its own way.
template <class T>
[[gnu::cold]] std::string type_name() {
  using tag = std::type_identity<T>;
#if defined(__cpp_rtti)
  std::string name = portable_name(typeid(tag).name());
#else
  std::string name;
  try {
    throw tag();
  } catch (...) {
    name = portable_name(abi::__cxa_current_exception_type()->name());
  }
#endif
  name = name.substr(name.find('<') + 1, name.rfind('>') - name.find('<') - 1);
#if defined(__clang__)
  // clang names the first lambda of every file `$_0`, so add the lambda's source location.
  const std::string_view pretty = __PRETTY_FUNCTION__;
  if (name.find("$_") != std::string::npos) {
    const std::string_view place = pretty.substr(pretty.find_last_of("/ ") + 1);
    name += concat(" at ", place.substr(0, place.find(')')));
  }
#endif
  return name;
}

/// Identifies a function by its library and offset, since addresses differ between processes.
inline std::uint64_t function_identity(std::uintptr_t address) {
  const auto visit = [](dl_phdr_info* library, std::size_t /*size*/, void* data) {
    auto& subject = *static_cast<std::uint64_t*>(data);
    const std::uint64_t offset = subject - library->dlpi_addr;
    for (unsigned i = 0; i < library->dlpi_phnum; ++i) {
      const auto& segment = library->dlpi_phdr[i];
      if (segment.p_type != PT_LOAD || offset - segment.p_vaddr >= segment.p_memsz) continue;
      const std::string_view path = library->dlpi_name;
      subject = offset + digest(path.substr(path.rfind('/') + 1));
      return 1;
    }
    return 0;
  };
  std::uint64_t subject = address;
  dl_iterate_phdr(visit, &subject);
  return subject;
}

/// Identifies the target of a `std::function`. A function pointer must be one of `Pointers`.
template <class... Pointers, class Function>
std::uint64_t held_function_identity(const Function& held) {
  std::uint64_t found = 0;
  const auto find = [&](auto* pointer) {
    if (pointer != nullptr) found = function_identity(reinterpret_cast<std::uintptr_t>(*pointer));
  };
  (find(held.template target<Pointers>()), ...);
  const std::string_view type = held.target_type().name();
  if (found != 0 || !(type.starts_with("PF") || type.starts_with("PDoF"))) {
    return found + digest(type);
  }
  throw_invalid_argument("the std::function holds a pointer of type ",
                         portable_name(held.target_type().name()),
                         ", which the ranks cannot compare; pass the function itself");
}

/// Distinguishes `op`, an operation on elements of `T`, from other values of the same type.
template <class T, class Op>
std::uint64_t value_identity(const Op& op) {
  if constexpr (std::is_function_v<Op>) {
    return function_identity(reinterpret_cast<std::uintptr_t>(&op));
  } else if constexpr (std::is_pointer_v<Op>) {
    return function_identity(reinterpret_cast<std::uintptr_t>(op));
  } else if constexpr (!std::is_same_v<std::unwrap_reference_t<Op>, Op>) {
    return value_identity<T>(op.get());
  } else if constexpr (requires { op.target_type(); }) {
    using ref = const T&;
    return held_function_identity<T (*)(T, T), T (*)(T, T) noexcept, T (*)(ref, ref),
                                  T (*)(ref, ref) noexcept, ref (*)(ref, ref),
                                  ref (*)(ref, ref) noexcept>(op);
  } else if constexpr (std::is_trivially_copyable_v<Op> && !std::is_empty_v<Op> &&
                       alignof(Op) < alignof(void*)) {
    return value_digest(op);
  } else {
    return 0;  // its members may be pointers, which differ from rank to rank
  }
}

}  // namespace plenum::detail
