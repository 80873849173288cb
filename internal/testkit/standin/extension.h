// What the stand-in libcuda offers to other stand-in libraries, in place of the
// kernels that the real ones launch.
#pragma once

#include <cstddef>
#include <functional>

#pragma GCC visibility push(default)
extern "C" {
#include "../../nvidia/driver/cuda_abi.h"
}

namespace standin {

// The device of the calling thread's context, or -1 if it has none.
CUdevice current_device();

// Whether the range lies in one allocation that the thread's context can address.
bool is_device_memory(CUdeviceptr start, size_t bytes);

// Whether the stream is live and belongs to the thread's context.
bool is_current_stream(CUstream stream);

// Queues work that may block, and so holds up its stream but no other.
CUresult enqueue_blocking(CUstream stream, std::function<void()> work);

// Runs work with access to device memory, and no kernel or copy under way.
void with_device_memory(const std::function<void()>& work);

}  // namespace standin
#pragma GCC visibility pop
