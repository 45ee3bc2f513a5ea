#pragma once

// The C functions, which one file of a program compiles.

#include <plenum/interop/nccl/functions/calls.hpp>
#include <plenum/interop/nccl/functions/lifetime.hpp>
#include <plenum/interop/nccl/functions/queries.hpp>
#include <plenum/interop/nccl/functions/unsupported.hpp>
