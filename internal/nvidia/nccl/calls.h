// Calls into a libnccl that was opened at run time.
#pragma once

#include "nccl_abi.h"

// Looks up every symbol, and returns the name of the first that is missing, or null.
const char *baton_resolve_libnccl(void *library);

// Returns 0 if the library cannot tell.
int baton_nccl_version(void);
const char *baton_nccl_error_string(ncclResult_t result);
const char *baton_nccl_last_error(void);
ncclResult_t baton_nccl_unique_id(ncclUniqueId *id);

// NCCL may use the addresses that its init is given until it is done, so they
// are kept in C memory for as long as the communicator lives.
struct communicator {
  ncclComm_t handle;
  ncclConfig_t config;
  int peer;
};

// max_ctas may be 0, for NCCL's default.
ncclResult_t baton_nccl_init(struct communicator *comm, ncclUniqueId id, int ranks, int rank, int max_ctas);
ncclResult_t baton_nccl_state(struct communicator *comm);
ncclResult_t baton_nccl_send(struct communicator *comm, size_t address, size_t bytes, void *stream);
ncclResult_t baton_nccl_recv(struct communicator *comm, size_t address, size_t bytes, void *stream);
ncclResult_t baton_nccl_abort(struct communicator *comm);
ncclResult_t baton_nccl_destroy(struct communicator *comm);
