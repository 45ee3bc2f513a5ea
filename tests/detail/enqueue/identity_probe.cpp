// Prints a label and the digest that ranks would compare, for several calls. type_identity.py reads
// it.

#include <plenum/detail/enqueue/sign.hpp>

#include <array>
#include <cstdio>
#include <cstring>
#include <exception>
#include <utility>

namespace {

struct base {
  char letter;
};

struct mixed : base {
  enum class colour : short { red, green } shade;
  long double number;
  std::array<base, 3> few;
  const char* text;
};

template <int Number, class T>
struct keep {
  T operator()(const T& a, const T& /*b*/) const { return a; }
};

float least(float a, float b) { return a < b ? a : b; }
float greatest(float a, float b) { return a < b ? b : a; }

template <class T, class Op = plenum::detail::sum_op>
void show(const char* label, const Op& op = {}) {
  plenum::detail::signature call;
  plenum::detail::sign_types<T>(call, op);
  std::printf("%s %u\n", label, static_cast<unsigned>(call.user_types));
}

}  // namespace

int main() try {
  struct local {
    long value;
  };
  show<std::pair<float, int>>("named:pair");
  show<std::pair<int, float>>("named:swapped");
  show<std::array<unsigned long, 1>>("named:array");
  show<local>("named:local");
  show<mixed::colour>("named:enumeration");
  show<float>("named:functor", keep<1, float>());
  show<float>("named:other_functor", keep<2, float>());

  show<float>("unnamed:lambda", [](float a, float b) { return least(a, b); });
  show<float>("unnamed:other_lambda", [](float a, float b) { return greatest(a, b); });
  for (const int offset : {1, 2}) {
    show<int>(offset == 1 ? "unnamed:capture" : "unnamed:other_capture",
              [offset](int a, int b) { return a + b + offset; });
  }
  show<float>("unnamed:pointer", &least);
  show<float>("unnamed:other_pointer", &greatest);

  mixed init{};
  std::memset(static_cast<void*>(&init), 0x91, sizeof(init));
#if defined(__clang__) && __clang_major__ < 15
  const char* const label = "not_compared:init";  // It cannot tell the padding from the members.
#else
  const char* const label = "named:init";
#endif
  std::printf("%s %d\n", label, plenum::detail::sign_init(init));
} catch (const std::exception&) {
  return 1;
}
