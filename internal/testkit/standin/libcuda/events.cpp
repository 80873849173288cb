// Events: positions in streams.
#include "streams.h"

using namespace standin;

struct CUevent_st : Object {
  bool keeps_time = false;
  // The latest record was in a queue or in a capture; both are null before the first.
  std::shared_ptr<WorkQueue> queue;
  std::shared_ptr<Capture> capture;
  WorkQueue::Position position = 0;
  std::shared_ptr<Clock::time_point> reached_at;
};

namespace {

CUresult query_event(CUevent event) {
  RETURN_IF_ERROR(check_handle(event, nullptr));
  if (event->capture) return event->capture->invalidate(CUDA_ERROR_CAPTURED_EVENT, "have its events queried");
  RETURN_IF_ERROR(forbid_during_capture("query an event"));
  RETURN_IF_ERROR(event->context->failure);
  return !event->queue || event->queue->poll(event->position) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

}  // namespace

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  ENTER(context);
  if (flags & ~CU_EVENT_DISABLE_TIMING) return refuse(CUDA_ERROR_INVALID_VALUE, "event flags %#x are not modelled", flags);
  *event = create<CUevent_st>(context);
  (*event)->keeps_time = flags == CU_EVENT_DEFAULT;
  return CUDA_SUCCESS;
}

CUresult cuEventDestroy_v2(CUevent event) {
  ENTER(context);
  return destroy(event);
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  ENTER(context);
  RETURN_IF_ERROR(check_handle(event, context));
  RETURN_IF_ERROR(check_handle(stream, context));
  event->capture = stream->capture;
  event->queue = stream->capture ? nullptr : stream->queue;
  if (event->queue) {
    auto time = event->reached_at = std::make_shared<Clock::time_point>();
    event->position = event->queue->push([time] { *time = Clock::now(); });
  }
  return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event) {
  ENTER(context);
  return query_event(event);
}

CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  ENTER(context);
  for (CUevent event : {start, end}) {
    RETURN_IF_ERROR(check_handle(event, context));
    if (!event->keeps_time || !event->queue) return refuse(CUDA_ERROR_INVALID_HANDLE, "the event has recorded no time");
    RETURN_IF_ERROR(query_event(event));
  }
  *milliseconds = std::chrono::duration<float, std::milli>(*end->reached_at - *start->reached_at).count();
  return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  ENTER(context);
  RETURN_IF_ERROR(check_handle(stream, context));
  RETURN_IF_ERROR(check_handle(event, nullptr));
  if (flags) return refuse(CUDA_ERROR_INVALID_VALUE, "wait flags are not modelled");
  if (event->capture && event->capture != stream->capture) {
    // The real driver would silently draw this stream into a capture that is under way.
    return event->capture->invalidate(CUDA_ERROR_CAPTURED_EVENT, "have another stream wait for its events");
  }
  if (!event->queue) return CUDA_SUCCESS;
  if (stream->capture) return stream->capture->invalidate(CUDA_ERROR_STREAM_CAPTURE_ISOLATION, "wait for outside work");
  return submit(context, stream, [queue = event->queue, position = event->position] {
    Lock lock(driver_mutex);
    queue->wait(lock, position);
  });
}
