// What the Python client uses of NVIDIA's driver, for two GPUs whose memory is memfds. A test
// plays the GPU's queue with fake_queue_work() and fake_finish_work().
#define _GNU_SOURCE
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { kInvalid = 1, kOutOfMemory = 2, kNoContext = 201, kNotReady = 600, kGranularity = 1 << 21 };

// Set in every device address, so that a host that reads one crashes.
static const uint64_t kOnDevice = 1ULL << 60;

_Atomic int fake_allocations;        // Alive now.
_Atomic int fake_total_allocations;  // Ever.
_Atomic int fake_pinned;
_Atomic int fake_calls_off_main_thread;  // Of those that would break a stream capture.
_Atomic int fake_is_full;
static _Atomic int64_t queued, finished;
static _Thread_local int contexts, capture_mode;

void fake_queue_work(void) { ++queued; }
void fake_finish_work(void) { finished = queued; }

static void* Host(uint64_t address) { return (void*)(address & ~kOnDevice); }
static int NeedsContext(void) { return contexts > 0 ? 0 : kNoContext; }
static void BreaksCaptures(void) { fake_calls_off_main_thread += gettid() != getpid(); }
static void BreaksCapturesUnlessRelaxed(void) {
  if (capture_mode != 2) BreaksCaptures();
}
static void WaitFor(int64_t work) {
  while (finished < work) usleep(1000);
}
static int CountAllocation(void) {
  BreaksCapturesUnlessRelaxed();
  if (fake_is_full) return kOutOfMemory;
  ++fake_allocations;
  ++fake_total_allocations;
  return NeedsContext();
}

int cuInit(unsigned flags) { return flags == 0 ? 0 : kInvalid; }
int cuGetErrorName(int error, const char** name) {
  *name = error == kOutOfMemory ? "CUDA_ERROR_OUT_OF_MEMORY" : "CUDA_ERROR_UNKNOWN";
  return 0;
}
int cuDeviceGetCount(int* count) { return *count = 2, 0; }
int cuDeviceGet(int* device, int ordinal) { return *device = ordinal, 0; }
int cuDeviceGetUuid_v2(char* uuid, int device) { return memset(uuid, 0xA0 + device, 16), 0; }
int cuDevicePrimaryCtxRetain(intptr_t* context, int device) { return *context = device + 1, 0; }
int cuCtxPushCurrent_v2(void* context) { return ++contexts, context ? 0 : kInvalid; }
int cuCtxPopCurrent_v2(void** context) { return --contexts, *context = NULL, 0; }
int cuThreadExchangeStreamCaptureMode(int* mode) {
  const int former = capture_mode;
  capture_mode = *mode;
  *mode = former;
  return 0;
}
int cuPointerGetAttribute(int* ordinal, int attribute, uint64_t address) {
  return *ordinal = 0, attribute == 9 && (address & kOnDevice) ? 0 : kInvalid;
}

int cuStreamCreate(intptr_t* stream, unsigned flags) { return *stream = flags, NeedsContext(); }
int cuEventCreate(int64_t** event, unsigned flags) {
  return *event = calloc(1, sizeof **event), flags & 1 ? NeedsContext() : kInvalid;
}
// The client's own stream never has anything pending.
int cuEventRecord(int64_t* event, void* stream) { return *event = 0, stream ? 0 : kInvalid; }
int cuEventQuery(const int64_t* event) {
  return BreaksCapturesUnlessRelaxed(), finished < *event ? kNotReady : 0;
}
int cuEventSynchronize(const int64_t* event) {
  return BreaksCapturesUnlessRelaxed(), WaitFor(*event), 0;
}
int cuCtxSynchronize(void) { return BreaksCaptures(), WaitFor(queued), NeedsContext(); }
#ifdef HAS_CONTEXT_EVENTS
int cuCtxRecordEvent(void* context, int64_t* event) {
  return BreaksCaptures(), *event = queued, context ? 0 : kInvalid;
}
#endif

int cuMemcpyAsync(uint64_t target, uint64_t source, size_t size, void* stream) {
  return memcpy(Host(target), Host(source), size), stream ? NeedsContext() : kInvalid;
}
int cuMemAlloc_v2(uint64_t* address, size_t size) {
  const int error = CountAllocation();
  if (error == 0) *address = (uint64_t)malloc(size) | kOnDevice;
  return error;
}
int cuMemFree_v2(uint64_t address) {
  BreaksCaptures();
  --fake_allocations;
  free(Host(address));
  return NeedsContext();
}
int cuMemHostRegister_v2(void* address, size_t size, unsigned flags) {
  BreaksCapturesUnlessRelaxed();
  ++fake_pinned;
  return address && size && !flags ? 0 : kInvalid;
}
int cuMemHostUnregister(void* address) {
  BreaksCaptures();
  --fake_pinned;
  return address ? 0 : kInvalid;
}

int cuMemGetAllocationGranularity(size_t* size, const int* properties, int option) {
  return *size = kGranularity, properties[0] == 1 && option == 0 ? 0 : kInvalid;
}
int cuMemCreate(uint64_t* handle, size_t size, const int* properties, uint64_t flags) {
  if (size % kGranularity != 0 || properties[1] != 1 || flags != 0) return kInvalid;
  const int error = CountAllocation();
  if (error != 0) return error;
  *handle = memfd_create("fake-cuda", MFD_CLOEXEC);
  return ftruncate((int)*handle, (off_t)size) == 0 ? 0 : kOutOfMemory;
}
int cuMemRelease(uint64_t handle) {
  --fake_allocations;
  return close((int)handle);
}
int cuMemAddressReserve(uint64_t* address, size_t size) {
  *address = (uint64_t)mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) | kOnDevice;
  return 0;
}
int cuMemAddressFree(uint64_t address, size_t size) { return munmap(Host(address), size); }
int cuMemMap(uint64_t address, size_t size, size_t offset, uint64_t handle) {
  const int flags = MAP_SHARED | MAP_FIXED;
  return mmap(Host(address), size, PROT_NONE, flags, (int)handle, (off_t)offset) == MAP_FAILED;
}
int cuMemUnmap(uint64_t address, size_t size) {
  return BreaksCaptures(), mprotect(Host(address), size, PROT_NONE);
}
int cuMemSetAccess(uint64_t address, size_t size, const int* access) {
  return access[2] == 3 ? mprotect(Host(address), size, PROT_READ | PROT_WRITE) : kInvalid;
}
int cuMemExportToShareableHandle(int* descriptor, uint64_t handle, int type) {
  return *descriptor = dup((int)handle), type == 1 ? 0 : kInvalid;
}
