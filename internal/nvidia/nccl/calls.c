#include "calls.h"

#include <dlfcn.h>

#define SYMBOLS(X)          \
  X(ncclGetVersion)         \
  X(ncclGetUniqueId)        \
  X(ncclGetErrorString)     \
  X(ncclGetLastError)       \
  X(ncclCommInitRankConfig) \
  X(ncclCommGetAsyncError)  \
  X(ncclCommAbort)          \
  X(ncclCommDestroy)        \
  X(ncclSend)               \
  X(ncclRecv)

#define DECLARE_POINTER(name) __typeof__(name) *name;
static struct {
  SYMBOLS(DECLARE_POINTER)
} nccl;

const char *baton_resolve_libnccl(void *library) {
  const char *missing = NULL;
#define RESOLVE(name) \
  if (!(nccl.name = dlsym(library, #name)) && !missing) missing = #name;
  SYMBOLS(RESOLVE)
  return missing;
}

int baton_nccl_version(void) {
  int version;
  return nccl.ncclGetVersion && nccl.ncclGetVersion(&version) == ncclSuccess ? version : 0;
}

const char *baton_nccl_error_string(ncclResult_t result) {
  return nccl.ncclGetErrorString ? nccl.ncclGetErrorString(result) : "NCCL error";
}

// The text is the process's, and NCCL ignores the argument.
const char *baton_nccl_last_error(void) { return nccl.ncclGetLastError(NULL); }

ncclResult_t baton_nccl_unique_id(ncclUniqueId *id) { return nccl.ncclGetUniqueId(id); }

ncclResult_t baton_nccl_init(struct communicator *comm, ncclUniqueId id, int ranks, int rank, int max_ctas) {
  comm->peer = 1 - rank;
  comm->config = (ncclConfig_t){
      .size = sizeof(ncclConfig_t),
      .magic = config_magic,
      // The release whose layout this is, and not the library's: NCCL 2.25 and
      // later would else read a field out of our padding.
      .version = 21800,
      .blocking = 0,
      .cgaClusterSize = NCCL_CONFIG_UNDEF_INT,
      .minCTAs = NCCL_CONFIG_UNDEF_INT,
      .maxCTAs = max_ctas ? max_ctas : NCCL_CONFIG_UNDEF_INT,
      .netName = NULL,
      .splitShare = NCCL_CONFIG_UNDEF_INT,
  };
  return nccl.ncclCommInitRankConfig(&comm->handle, ranks, id, rank, &comm->config);
}

ncclResult_t baton_nccl_state(struct communicator *comm) {
  ncclResult_t state, result = nccl.ncclCommGetAsyncError(comm->handle, &state);
  return result ? result : state;
}

ncclResult_t baton_nccl_send(struct communicator *comm, size_t address, size_t bytes, void *stream) {
  return nccl.ncclSend((void *)address, bytes, ncclUint8, comm->peer, comm->handle, stream);
}

ncclResult_t baton_nccl_recv(struct communicator *comm, size_t address, size_t bytes, void *stream) {
  return nccl.ncclRecv((void *)address, bytes, ncclUint8, comm->peer, comm->handle, stream);
}

ncclResult_t baton_nccl_abort(struct communicator *comm) {
  return comm->handle ? nccl.ncclCommAbort(comm->handle) : ncclSuccess;
}

ncclResult_t baton_nccl_destroy(struct communicator *comm) {
  return nccl.ncclCommDestroy(comm->handle);
}
