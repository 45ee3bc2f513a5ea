// Without this macro, the file would compile every type with every operation.
#define PLENUM_INSTANTIATE_IF(type, op, is_scan) \
  ((type) == plenum::data_type::float32 && (op) == plenum::reduce_op::sum && !(is_scan))

#include <plenum/instantiate.cuh>
