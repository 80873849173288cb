// Thread-local stream capture, and the graphs that it makes.
#include "streams.h"

using namespace standin;

struct CUgraph_st : Object {
  std::shared_ptr<const std::vector<Work>> work;
};

struct CUgraphExec_st : Object {
  std::shared_ptr<const std::vector<Work>> work;
};

namespace {

thread_local std::shared_ptr<Capture> thread_capture;

}  // namespace

CUresult standin::forbid_during_capture(const char* action) {
  return thread_capture ? thread_capture->invalidate(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, action) : CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode) {
  ENTER(context);
  RETURN_IF_ERROR(check_handle(stream, context));
  if (mode != CU_STREAM_CAPTURE_MODE_THREAD_LOCAL) {
    return refuse(CUDA_ERROR_INVALID_VALUE, "only thread-local capture is modelled");
  }
  if (stream->capture || thread_capture) return refuse(CUDA_ERROR_ILLEGAL_STATE, "a capture is already under way");
  stream->capture = thread_capture = std::make_shared<Capture>();
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  ENTER(context);
  *graph = nullptr;
  RETURN_IF_ERROR(check_handle(stream, context));
  if (!stream->capture) return refuse(CUDA_ERROR_ILLEGAL_STATE, "the stream is not capturing");
  if (stream->capture != thread_capture) {
    return stream->capture->invalidate(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "end on another thread");
  }
  std::shared_ptr<Capture> capture = std::move(thread_capture);
  stream->capture = nullptr;
  if (capture->invalidated) return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
  *graph = create<CUgraph_st>(context);
  (*graph)->work = std::make_shared<std::vector<Work>>(std::move(capture->work));
  return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long flags) {
  ENTER(context);
  RETURN_IF_ERROR(check_handle(graph, context));
  if (flags) return refuse(CUDA_ERROR_INVALID_VALUE, "graph flags are not modelled");
  *executable = create<CUgraphExec_st>(context);
  (*executable)->work = graph->work;
  return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  ENTER(context);
  RETURN_IF_ERROR(check_handle(executable, context));
  RETURN_IF_ERROR(check_handle(stream, context));
  if (stream->capture) return stream->capture->invalidate(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "launch a graph");
  return submit(context, stream, [work = executable->work] {
    for (const Work& step : *work) {
      work_started++;
      step();
    }
    work_started++;  // the kernel after a graph does not overlap it
  });
}

CUresult cuGraphDestroy(CUgraph graph) {
  ENTER(context);
  return destroy(graph);
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  ENTER(context);
  return destroy(executable);
}
