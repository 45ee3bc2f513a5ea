#pragma once

#if defined(ALL_TRANSPORTS)
#include <plenum/plenum.hpp>

template <class Space>
using communicator = plenum::communicator<Space, plenum::transport::p2p, plenum::transport::ipc,
                                          plenum::transport::tcp>;
#else
#include <plenum/core.hpp>

template <class Space>
using communicator = plenum::communicator<Space, plenum::transport::p2p>;
#endif

/// Sums each rank's number plus 1. It is compiled apart from its caller, by g++ or by nvcc.
int sum_elsewhere(communicator<plenum::host_space>& comm);
