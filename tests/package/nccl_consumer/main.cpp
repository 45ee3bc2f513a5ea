#include <nccl.h>

int main() {
  int version = 0;
  return ncclGetVersion(&version) == ncclSuccess && version == 7 ? 0 : 1;
}
