// Gathers a batch's files in one buffer. The Python client loads it with ctypes, so that this
// happens without Python's lock. _reader.py has the same in Python.
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { kAlignment = 64, kMaxThreads = 16 };

typedef struct {
  int64_t count;
  const char* const* items;
  int64_t* sizes;
  int64_t* offsets;
  int32_t* errors;
  char* buffer;
  int64_t capacity;
  int64_t largest;
  _Atomic int64_t next_item;
  _Atomic int64_t used;
} Job;

// Returns null if the item does not fit. It then still counts towards the bytes needed.
static char* Place(Job* job, int64_t item, int64_t size) {
  const int64_t padded = (size + kAlignment - 1) / kAlignment * kAlignment;
  const int64_t offset = atomic_fetch_add(&job->used, padded);
  job->sizes[item] = size;
  job->offsets[item] = offset;
  return offset + padded <= job->capacity ? job->buffer + offset : NULL;
}

static int ReadOpenFile(Job* job, int64_t item, int file) {
  struct stat status;
  if (fstat(file, &status) != 0) return errno;
  if (!S_ISREG(status.st_mode)) return S_ISDIR(status.st_mode) ? EISDIR : ESPIPE;
  if (status.st_size > job->largest) return EFBIG;
  char* const place = Place(job, item, status.st_size);
  if (place == NULL) return 0;
  int64_t done = 0;
  while (done < status.st_size) {
    const ssize_t got = read(file, place + done, status.st_size - done);
    if (got == 0) break;  // It has shrunk.
    if (got < 0 && errno != EINTR) return errno;
    if (got > 0) done += got;
  }
  job->sizes[item] = done;
  return 0;
}

static int ReadFile(Job* job, int64_t item) {
  int file = -1;
  do {
    // Without O_NONBLOCK, opening a named pipe would wait for its writer.
    file = open(job->items[item], O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
  } while (file < 0 && errno == EINTR);
  if (file < 0) return errno;
  const int error = ReadOpenFile(job, item, file);
  close(file);
  return error;
}

static int CopyBytes(Job* job, int64_t item) {
  const int64_t size = job->sizes[item];
  if (size > job->largest) return EFBIG;
  char* const place = Place(job, item, size);
  if (place != NULL) memcpy(place, job->items[item], size);
  return 0;
}

static void* Work(void* argument) {
  Job* const job = argument;
  for (int64_t item = 0; (item = atomic_fetch_add(&job->next_item, 1)) < job->count;) {
    job->errors[item] = job->sizes[item] < 0 ? ReadFile(job, item) : CopyBytes(job, item);
  }
  return NULL;
}

// An item is a path if its size is negative, and else that many bytes. Each gets an errno, or 0
// and its size and offset. One over `largest` gets EFBIG, and what is not a regular file ESPIPE.
// Returns the bytes needed; if that is over `capacity`, call again with more.
int64_t pixmill_gather_files(int64_t count, const char* const* items, int64_t* sizes,
                             int64_t* offsets, int32_t* errors, char* buffer, int64_t capacity,
                             int64_t largest, int32_t threads) {
  Job job = {count, items, sizes, offsets, errors, buffer, capacity, largest};
  pthread_t helpers[kMaxThreads];
  int started = 0;
  while (started + 1 < threads && started < kMaxThreads &&
         pthread_create(&helpers[started], NULL, Work, &job) == 0) {
    ++started;
  }
  Work(&job);
  for (int i = 0; i < started; ++i) pthread_join(helpers[i], NULL);
  return job.used;
}
