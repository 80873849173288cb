// An NVML with one GPU that lacks nearly every function, as an old driver lacks some.

typedef struct {
  unsigned long long total, free, used;
} memory;

static int gpu;

int nvmlInit_v2(void) { return 0; }
int nvmlShutdown(void) { return 0; }
const char *nvmlErrorString(int status) { return status == 13 ? "Function Not Found" : "Unknown Error"; }

int nvmlDeviceGetHandleByUUID(const char *uuid, void **device) {
  (void)uuid;
  *device = &gpu;
  return 0;
}

int nvmlDeviceGetMemoryInfo(void *device, memory *out) {
  *out = (memory){.total = 1000, .free = 600, .used = 400};
  return device == &gpu ? 0 : 2;
}
