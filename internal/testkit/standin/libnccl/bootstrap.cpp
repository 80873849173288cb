// Unique ids, and how two ranks meet and choose a transport.
#include <sys/random.h>

#include <cstring>
#include <set>

#include "../settings.h"
#include "communicator.h"
#include "log.h"

using namespace standin;

namespace {

constexpr char id_prefix[] = "stand-in nccl ";

// What each rank tells the other.
struct Hello {
  int version;
  size_t host_hash;
  char bus_id[16];
  bool p2p, shm;
};

int nccl_version() { return setting("STANDIN_NCCL_VERSION", 22809); }

// NCCL computes this once, so all ranks in one process are on one host.
size_t host_hash() {
  static const size_t hash = std::hash<std::string>()(std::getenv("NCCL_HOSTID") ?: "");
  return hash;
}

ncclResult_t check_config(const ncclConfig_t* config, CUdevice device) {
  const char* problem = nullptr;
  auto is_unset_or_positive = [](int value) { return value == NCCL_CONFIG_UNDEF_INT || value > 0; };
  if (!config || config->size < sizeof *config || config->magic != config_magic) {
    problem = "ncclConfig_t argument not initialized via NCCL_CONFIG_INITIALIZER";
  } else if (config->version < 21700 || config->blocking != 0) {  // older versions lose their fields
    problem = "the stand-in models only non-blocking communicators";
  } else if (!is_unset_or_positive(config->minCTAs) || !is_unset_or_positive(config->maxCTAs) ||
             config->minCTAs > config->maxCTAs) {
    problem = "Invalid config min/max channels attribute value";
  }
  if (problem) log_warning(device, "%s", problem);
  return problem ? ncclInvalidArgument : ncclSuccess;
}

// An id is good for one communicator: the real listener behind it then closes.
bool claim_id(const std::string& id, int rank) {
  static std::mutex mutex;
  static auto& claimed = *new std::set<std::pair<std::string, int>>;
  std::lock_guard lock(mutex);
  return id.starts_with(id_prefix) && claimed.emplace(id, rank).second;
}

ncclResult_t meet_peer(ncclComm& comm, const std::string& id, const Hello& mine) {
  Hello theirs;
  if (!comm.setup.connect(id + " setup", comm.rank == 0) || !comm.data.connect(id + " data", comm.rank == 0) ||
      !comm.setup.exchange(mine, theirs)) {
    return ncclInternalError;  // aborted
  }
  if (mine.version != theirs.version) {
    log_warning(comm.device, "Mismatched NCCL version detected : rank %d version %d rank %d version %d", 1 - comm.rank,
                theirs.version, comm.rank, mine.version);
    return ncclInvalidUsage;
  }
  bool same_host = mine.host_hash == theirs.host_hash;
  if (same_host && std::strcmp(mine.bus_id, theirs.bus_id) == 0) {
    log_warning(comm.device, "Duplicate GPU detected : rank %d and rank %d both on CUDA device %s", comm.rank,
                1 - comm.rank, mine.bus_id);
    return ncclInvalidUsage;
  }
  comm.transport = same_host && mine.p2p && theirs.p2p   ? "P2P/CUMEM"
                   : same_host && mine.shm && theirs.shm ? "SHM/direct/direct"
                                                         : "NET/Socket/0";
  return ncclSuccess;
}

ncclResult_t initialize(ncclComm& comm, const std::string& id, const Hello& mine) {
  if (!claim_id(id, comm.rank)) {
    log_warning(comm.device,
                "socketStartConnect: Connection refused: the id is not from ncclGetUniqueId, or was used before");
    return ncclSystemError;
  }
  if (ncclResult_t failure = comm.ranks == 1 ? ncclSuccess : meet_peer(comm, id, mine)) return failure;
  log_info(comm.device, "ncclCommInitRankConfig comm %p rank %d nranks %d cudaDev %d - Init COMPLETE",
           static_cast<void*>(&comm), comm.rank, comm.ranks, comm.device);
  return ncclSuccess;
}

}  // namespace

ncclResult_t ncclGetVersion(int* version) {
  *version = nccl_version();
  return ncclSuccess;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  unsigned long long random[2];
  if (getrandom(random, sizeof random, 0) != sizeof random) return ncclSystemError;
  *id = {};
  std::snprintf(id->internal, sizeof id->internal, "%s%016llx%016llx", id_prefix, random[0], random[1]);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* handle, int ranks, ncclUniqueId id, int rank, ncclConfig_t* config) {
  *handle = nullptr;
  CUdevice device = current_device();
  if (device < 0) {  // the real library would silently take device 0
    log_warning(0, "the thread has no CUDA context");
    return ncclUnhandledCudaError;
  }
  if (ranks > 2 || rank < 0 || rank >= ranks) {
    log_warning(device, "Invalid rank requested : %d/%d; the stand-in models at most two ranks", rank, ranks);
    return ncclInvalidArgument;
  }
  if (ncclResult_t failure = check_config(config, device)) return failure;

  Hello hello = {nccl_version(), host_hash(), "", setting("STANDIN_PEER_ACCESS", 1) && !setting("NCCL_P2P_DISABLE", 0),
                 !setting("NCCL_SHM_DISABLE", 0)};
  cuDeviceGetPCIBusId(hello.bus_id, sizeof hello.bus_id, device);
  std::string name(id.internal, strnlen(id.internal, sizeof id.internal));
  ncclComm_t comm = *handle = new_communicator();
  comm->ranks = ranks;
  comm->rank = rank;
  comm->device = device;
  return comm->begin([=] { return initialize(*comm, name, hello); }, nullptr);
}
