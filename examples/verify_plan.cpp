// Verifies plans without a GPU: verify_plan FILE...
// Its exit status is 0 if all are sound, and 1 if any is refused or has a fault.

#include <plenum/plan/verify.hpp>

#include <cstdio>
#include <span>

int main(int argc, char** argv) {
  if (argc < 2) {
    std::fputs("usage: verify_plan FILE...\n", stderr);
    return 2;
  }
  bool all_sound = true;
  for (const char* path : std::span(argv + 1, argv + argc)) {
    try {
      const plenum::plan_report report = plenum::verify(plenum::plan::load(path));
      std::puts(report.message.c_str());
      all_sound = all_sound && report;
    } catch (const plenum::error& refusal) {
      std::puts(refusal.what());
      all_sound = false;
    }
  }
  return all_sound ? 0 : 1;
}
