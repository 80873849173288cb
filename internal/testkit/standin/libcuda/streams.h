// Streams, and the captures that divert their work into graphs.
#pragma once

#include <vector>

#include "work_queue.h"

namespace standin {

struct Capture {
  std::vector<Work> work;
  bool invalidated = false;

  // Refuses a call, and with it the whole capture.
  CUresult invalidate(CUresult code, const char* action) {
    invalidated = true;
    return refuse(code, "a capture cannot %s", action);
  }
};

// Refuses an action if the calling thread is capturing.
CUresult forbid_during_capture(const char* action);

// Queues work on the stream, or adds it to the stream's capture.
CUresult submit(CUcontext context, CUstream stream, Work work);

// The same, for work that touches device memory.
CUresult submit_device_work(CUcontext context, CUstream stream, Work work);

// Waits for all work queued in the context, as the real driver does in calls such as cuMemFree.
void synchronize(Lock& lock, CUcontext context);

}  // namespace standin

struct CUstream_st : standin::Object {
  std::shared_ptr<standin::WorkQueue> queue = standin::WorkQueue::start();
  std::shared_ptr<standin::Capture> capture;  // null unless capturing
  ~CUstream_st() override { queue->close(); }
};
