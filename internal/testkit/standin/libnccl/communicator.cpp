// A communicator's life: calls in progress, polling, abort and destroy.
#include "communicator.h"

#include <map>

#include "../settings.h"
#include "log.h"

using namespace standin;

namespace {

std::mutex registry_mutex;
auto& live_communicators = *new std::map<ncclComm_t, std::shared_ptr<ncclComm>>;

ncclResult_t check_live(ncclComm_t comm) {
  std::lock_guard lock(registry_mutex);
  if (live_communicators.count(comm)) return ncclSuccess;
  log_warning(0, "comm %p is not a live communicator", static_cast<void*>(comm));
  return ncclInvalidArgument;
}

// NCCL before 2.27 keeps a call in progress in the caller's thread-local storage. So a
// thread can have only one, and no other thread may finish or abort it.
thread_local std::weak_ptr<ncclComm> last_called;

ncclResult_t check_live_on_this_thread(ncclComm_t comm) {
  if (ncclResult_t failure = check_live(comm)) return failure;
  if (comm->state != ncclInProgress || comm->caller == std::this_thread::get_id()) return ncclSuccess;
  log_warning(comm->device, "the call in progress belongs to another thread");
  return ncclInvalidUsage;
}

// After this no transfer touches memory: one that is still queued does nothing.
void end_communicator(ncclComm_t comm) {
  {
    std::unique_lock lock(comm->turn_mutex);
    comm->aborted = true;
    comm->turn_changed.notify_all();
    comm->turn_changed.wait(lock, [&] { return !comm->transferring; });
  }
  if (comm->job.joinable()) comm->job.join();
  std::lock_guard lock(registry_mutex);
  live_communicators.erase(comm);
}

}  // namespace

ncclComm_t standin::new_communicator() {
  auto comm = std::make_shared<ncclComm>();
  std::lock_guard lock(registry_mutex);
  live_communicators[comm.get()] = comm;
  return comm.get();
}

ncclResult_t standin::check_ready(ncclComm_t comm) {
  if (ncclResult_t failure = check_live(comm)) return failure;
  if (comm->state != ncclInProgress) return comm->state;
  log_warning(comm->device, "Attempt to use communicator before the previous operation returned ncclSuccess");
  return comm->state = ncclInvalidArgument;
}

ncclResult_t ncclComm::begin(std::function<ncclResult_t()> work, std::function<ncclResult_t()> then) {
  if (auto other = last_called.lock(); other && !other->aborted && other->state == ncclInProgress) {
    log_warning(device, "this thread has a call in progress on another communicator");
    return state = ncclInvalidUsage;
  }
  last_called = weak_from_this();
  caller = std::this_thread::get_id();
  ncclResult_t idle = ncclSuccess;
  if (!state.compare_exchange_strong(idle, ncclInProgress)) return idle;
  last_step = std::move(then);
  if (work) {
    job_result = ncclInProgress;
    job = std::thread([this, work] { job_result = work(); });
  }
  return ncclInProgress;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state) {
  if (ncclResult_t failure = check_live_on_this_thread(comm)) return failure;
  // The poll that finishes a call still reports it in progress, so one poll is never enough.
  *state = comm->state;
  if (*state != ncclInProgress || comm->job_result == ncclInProgress) return ncclSuccess;
  if (comm->job.joinable()) comm->job.join();
  ncclResult_t result = comm->job_result, in_progress = ncclInProgress;
  if (result == ncclSuccess && comm->last_step) result = comm->last_step();
  comm->state.compare_exchange_strong(in_progress, result);
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  if (ncclResult_t failure = check_live_on_this_thread(comm)) return failure;
  std::this_thread::sleep_for(std::chrono::milliseconds(setting("STANDIN_NCCL_ABORT_DELAY_MS", 0)));
  end_communicator(comm);
  return ncclSuccess;
}

// Waits for every queued transfer, and so for ever if the peer is dead.
ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  if (ncclResult_t failure = check_ready(comm)) return failure;
  {
    std::unique_lock lock(comm->turn_mutex);
    comm->turn_changed.wait(lock, [&] { return comm->transfers_done == comm->transfers_queued; });
  }
  end_communicator(comm);
  return ncclSuccess;
}

const char* ncclGetLastError(ncclComm_t) { return last_warning(); }

const char* ncclGetErrorString(ncclResult_t result) {
  switch (result) {
    case ncclSuccess: return "no error";
    case ncclUnhandledCudaError: return "unhandled cuda error (run with NCCL_DEBUG=INFO for details)";
    case ncclSystemError: return "unhandled system error (run with NCCL_DEBUG=INFO for details)";
    case ncclInternalError: return "internal error";
    case ncclInvalidArgument: return "invalid argument (run with NCCL_DEBUG=WARN for details)";
    case ncclInvalidUsage: return "invalid usage (run with NCCL_DEBUG=WARN for details)";
    case ncclRemoteError: return "remote process exited or there was a network error";
    case ncclInProgress: return "NCCL operation in progress";
  }
  return "unknown result code";
}
