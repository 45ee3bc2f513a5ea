#pragma once

// All of plenum.

#include <plenum/core.cuh>
#include <plenum/plenum.hpp>
