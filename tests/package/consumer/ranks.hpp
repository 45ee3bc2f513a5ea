#pragma once

#include <plenum/plenum.hpp>

/// Sums each rank's number plus 1. It is compiled apart from its caller, by g++ or by nvcc.
int sum_elsewhere(plenum::host_communicator& comm);
