// A communicator of one or two ranks, in non-blocking mode.
#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>

#include "../extension.h"
#include "link.h"

#pragma GCC visibility push(default)
extern "C" {
#include "../../../nvidia/nccl/nccl_abi.h"
}
#pragma GCC visibility pop

// Queued transfers share ownership, so an aborted communicator outlives its handle.
struct ncclComm : std::enable_shared_from_this<ncclComm> {
  int ranks = 0, rank = 0;
  CUdevice device = 0;
  std::string transport;  // as the log names it

  std::atomic<bool> aborted = false;
  // One link connects a direction on its first use, while the other may be busy with data.
  standin::Link setup{aborted}, data{aborted};
  bool connected_to_send = false, connected_to_receive = false;

  // What ncclCommGetAsyncError reports. An error stays.
  std::atomic<ncclResult_t> state = ncclSuccess;
  // The call in progress: a job on its own thread, then a last step that waits
  // for the caller's poll, so that a caller who does not poll finds nothing queued.
  std::thread job;
  std::thread::id caller;
  std::atomic<ncclResult_t> job_result = ncclSuccess;
  std::function<ncclResult_t()> last_step;

  // Transfers run in the order of their calls, even on different streams.
  std::mutex turn_mutex;
  std::condition_variable turn_changed;
  uint64_t transfers_queued = 0, transfers_done = 0;
  bool transferring = false;

  // Returns ncclInProgress. Either function may be null.
  ncclResult_t begin(std::function<ncclResult_t()> work, std::function<ncclResult_t()> then);
};

namespace standin {

ncclComm_t new_communicator();

// Refuses a handle that is not live, or whose last call has not been polled to success.
ncclResult_t check_ready(ncclComm_t comm);

}  // namespace standin
