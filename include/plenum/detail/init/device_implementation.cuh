#pragma once

// What <plenum/implementation.cuh> adds to <plenum/implementation.hpp>.

#include <plenum/detail/device/registrations.ipp>
#include <plenum/detail/init/in_process_device.ipp>
#include <plenum/detail/init/multi_process_device.ipp>
#include <plenum/experts/detail/device_memory.ipp>
#include <plenum/transport/device_ipc.ipp>
