// Preloaded into the daemon, this makes OpenCL calls fail, hang or lose their context.
//
// A file in $OPENCL_FAULTS that is named after a function holds "ACTION VALUE TIMES [KERNEL]":
//   fail CODE   returns that error           lose 0   loses the context: all its calls then fail
//   hang 0      never returns                cap N    refuses buffers of more than N bytes
//   skip 0      a launch does nothing        die N    raises that signal
// The file goes when it has been used TIMES times. KERNEL limits it to launches of that kernel.
//
// With $PIXMILL_FAULT_IMPORT_UUID, 32 hexadecimal digits, every device has that UUID and imports
// memory as a GPU does. A memfd stands in for the GPU's memory.
//
// $PIXMILL_FAULT_DEVICE_INFO, "QUERY=NUMBER ...", is what the first device says of itself.
//
// With $PIXMILL_FAULT_COPY_UNLESS_MULTIPLE_OF, a buffer over host memory of any other size is a
// copy, which is written back when the buffer is released.
//
// The daemon's compilers heed the file `compiler` alone, as they start to build.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <CL/cl_ext.h>
#include <dirent.h>
#include <dlfcn.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <span>
#include <sstream>
#include <string>

namespace {

std::mutex mutex;
std::set<cl_context> lost_contexts;
struct Copy {
  void* host;
  std::string bytes;
};
std::map<cl_mem, Copy> copies;

constexpr cl_int kSkip = 1;

bool IsCompiler() { return std::strcmp(program_invocation_name, "pixmill-compiler") == 0; }

cl_int Fault(const char* function, cl_context context, size_t bytes = 0,
             const std::string& kernel = "") {
  std::unique_lock lock(mutex);
  if (lost_contexts.contains(context)) return CL_OUT_OF_RESOURCES;
  const char* folder = std::getenv("OPENCL_FAULTS");
  if (folder == nullptr || IsCompiler() != (std::strcmp(function, "compiler") == 0))
    return CL_SUCCESS;
  // Self-tests are processes that run side by side.
  const auto unlock = [](DIR* locked) { closedir(locked); };
  std::unique_ptr<DIR, decltype(unlock)> turn(opendir(folder), unlock);
  if (turn != nullptr) flock(dirfd(turn.get()), LOCK_EX);
  const std::string path = std::string(folder) + "/" + function;
  std::string action;
  std::string only;
  int64_t value = 0;
  int times = 0;
  std::ifstream(path) >> action >> value >> times >> only;
  if (times == 0 || (!only.empty() && only != kernel)) return CL_SUCCESS;
  if (action == "cap") {
    return bytes > static_cast<size_t>(value) ? CL_MEM_OBJECT_ALLOCATION_FAILURE : CL_SUCCESS;
  }
  if (times == 1) {
    unlink(path.c_str());
  } else {
    std::ofstream(path) << action << ' ' << value << ' ' << times - 1 << ' ' << only;
  }
  turn.reset();
  if (action == "fail") return static_cast<cl_int>(value);
  if (action == "skip") return kSkip;
  if (action == "die") {
    std::signal(static_cast<int>(value), SIG_DFL);  // LLVM handles most.
    raise(static_cast<int>(value));
  }
  if (action == "lose") {
    clRetainContext(context);  // So that no later one has its address.
    lost_contexts.insert(context);
    return CL_OUT_OF_RESOURCES;
  }
  lock.unlock();
  while (true) pause();
}

cl_context ContextOf(cl_command_queue queue) {
  cl_context context = nullptr;
  clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof(cl_context), &context, nullptr);
  return context;
}

std::nullptr_t Refuse(cl_int fault, cl_int* error) {
  if (error != nullptr) *error = fault;
  return nullptr;
}

cl_int Give(const std::string& bytes, size_t size, void* value, size_t* real_size) {
  if (real_size != nullptr) *real_size = bytes.size();
  if (value == nullptr) return CL_SUCCESS;
  if (size < bytes.size()) return CL_INVALID_VALUE;
  bytes.copy(static_cast<char*>(value), bytes.size());
  return CL_SUCCESS;
}

bool IsFirst(cl_device_id device) {
  cl_platform_id platform = nullptr;
  cl_device_id first = nullptr;
  clGetDeviceInfo(device, CL_DEVICE_PLATFORM, sizeof(cl_platform_id), &platform, nullptr);
  clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &first, nullptr);
  return device == first;
}

void WriteBack(cl_mem buffer) {
  const std::lock_guard lock(mutex);
  const auto found = copies.find(buffer);
  if (found == copies.end()) return;
  std::memcpy(found->second.host, found->second.bytes.data(), found->second.bytes.size());
  copies.erase(found);
}

}  // namespace

#define REAL(function) reinterpret_cast<decltype(&(function))>(dlsym(RTLD_NEXT, #function))

extern "C" {

cl_context clCreateContext(const cl_context_properties* properties, cl_uint count,
                           const cl_device_id* devices,
                           void (*notify)(const char*, const void*, size_t, void*), void* data,
                           cl_int* error) {
  if (const cl_int fault = Fault(__func__, nullptr)) return Refuse(fault, error);
  return REAL(clCreateContext)(properties, count, devices, notify, data, error);
}

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void* host,
                      cl_int* error) {
  if (const cl_int fault = Fault(__func__, context, size)) return Refuse(fault, error);
  cl_mem buffer = REAL(clCreateBuffer)(context, flags, size, host, error);
  const char* unit = std::getenv("PIXMILL_FAULT_COPY_UNLESS_MULTIPLE_OF");
  if (unit != nullptr && (flags & CL_MEM_USE_HOST_PTR) != 0 && size % std::stoul(unit) != 0) {
    const std::lock_guard lock(mutex);
    copies[buffer] = {host, std::string(static_cast<char*>(host), size)};
  }
  return buffer;
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info which, size_t size, void* value,
                       size_t* real_size) {
  const char* digits = std::getenv("PIXMILL_FAULT_IMPORT_UUID");
  if (digits != nullptr && which == CL_DEVICE_UUID_KHR) {
    std::string uuid;
    for (size_t i = 0; i < CL_UUID_SIZE_KHR; ++i) {
      uuid += static_cast<char>(std::stoi(std::string(digits + 2 * i, 2), nullptr, 16));
    }
    return Give(uuid, size, value, real_size);
  }
  if (digits != nullptr && which == CL_DEVICE_EXTENSIONS) {
    const std::string names = "cl_khr_device_uuid cl_khr_external_memory_opaque_fd";
    return Give(names + '\0', size, value, real_size);
  }
  const cl_int error = REAL(clGetDeviceInfo)(device, which, size, value, real_size);
  const char* claims = std::getenv("PIXMILL_FAULT_DEVICE_INFO");
  if (claims == nullptr || error != CL_SUCCESS || value == nullptr) return error;
  std::istringstream words(claims);
  cl_device_info query = 0;
  char equals = 0;
  for (uint64_t number = 0; words >> query >> equals >> number;) {
    if (query == which && IsFirst(device))
      std::memcpy(value, &number, std::min(size, sizeof(number)));
  }
  return error;
}

cl_mem clCreateBufferWithProperties(cl_context context, const cl_mem_properties* properties,
                                    cl_mem_flags flags, size_t size, void* host, cl_int* error) {
  if (const cl_int fault = Fault(__func__, context, size)) return Refuse(fault, error);
  if (std::getenv("PIXMILL_FAULT_IMPORT_UUID") == nullptr) {
    return REAL(clCreateBufferWithProperties)(context, properties, flags, size, host, error);
  }
  const auto descriptor = static_cast<int>(properties[1]);
  struct stat file {};
  if (fstat(descriptor, &file) != 0 || static_cast<size_t>(file.st_size) < size) {
    return Refuse(CL_INVALID_VALUE, error);
  }
  void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  if (pages == MAP_FAILED) return Refuse(CL_INVALID_VALUE, error);
  close(descriptor);
  cl_mem buffer = REAL(clCreateBuffer)(context, flags | CL_MEM_USE_HOST_PTR, size, pages, error);
  const auto unmap = [](cl_mem, void* data) {
    const std::unique_ptr<std::span<char>> mapped(static_cast<std::span<char>*>(data));
    munmap(mapped->data(), mapped->size());
  };
  clSetMemObjectDestructorCallback(buffer, unmap, new std::span(static_cast<char*>(pages), size));
  return buffer;
}

cl_int clEnqueueFillBuffer(cl_command_queue queue, cl_mem buffer, const void* pattern,
                           size_t pattern_size, size_t offset, size_t size, cl_uint waits,
                           const cl_event* wait_list, cl_event* event) {
  size_t whole = 0;
  clGetMemObjectInfo(buffer, CL_MEM_SIZE, sizeof(whole), &whole, nullptr);
  if (const cl_int fault = Fault(__func__, ContextOf(queue), whole)) return fault;
  return REAL(clEnqueueFillBuffer)(queue, buffer, pattern, pattern_size, offset, size, waits,
                                   wait_list, event);
}

cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id* devices,
                      const char* options, void (*notify)(cl_program, void*), void* data) {
  if (const cl_int fault = Fault(__func__, nullptr)) return fault;
  Fault("compiler", nullptr);
  return REAL(clBuildProgram)(program, count, devices, options, notify, data);
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint rank,
                              const size_t* offset, const size_t* global, const size_t* local,
                              cl_uint waits, const cl_event* wait_list, cl_event* event) {
  std::array<char, 64> name{};
  clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, name.size() - 1, name.data(), nullptr);
  const cl_int fault = Fault(__func__, ContextOf(queue), 0, name.data());
  if (fault == kSkip) return clEnqueueMarkerWithWaitList(queue, waits, wait_list, event);
  if (fault != CL_SUCCESS) return fault;
  return REAL(clEnqueueNDRangeKernel)(queue, kernel, rank, offset, global, local, waits, wait_list,
                                      event);
}

cl_int clEnqueueWriteBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset,
                            size_t size, const void* host, cl_uint waits, const cl_event* wait_list,
                            cl_event* event) {
  if (const cl_int fault = Fault(__func__, ContextOf(queue))) return fault;
  return REAL(clEnqueueWriteBuffer)(queue, buffer, blocking, offset, size, host, waits, wait_list,
                                    event);
}

cl_int clEnqueueReadBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset,
                           size_t size, void* host, cl_uint waits, const cl_event* wait_list,
                           cl_event* event) {
  if (const cl_int fault = Fault(__func__, ContextOf(queue))) return fault;
  return REAL(clEnqueueReadBuffer)(queue, buffer, blocking, offset, size, host, waits, wait_list,
                                   event);
}

cl_int clEnqueueReadBufferRect(cl_command_queue queue, cl_mem buffer, cl_bool blocking,
                               const size_t* origin, const size_t* host_origin,
                               const size_t* extent, size_t row, size_t slice, size_t host_row,
                               size_t host_slice, void* host, cl_uint waits,
                               const cl_event* wait_list, cl_event* event) {
  if (const cl_int fault = Fault(__func__, ContextOf(queue))) return fault;
  return REAL(clEnqueueReadBufferRect)(queue, buffer, blocking, origin, host_origin, extent, row,
                                       slice, host_row, host_slice, host, waits, wait_list, event);
}

cl_int clReleaseMemObject(cl_mem buffer) {
  cl_mem_flags flags = 0;
  clGetMemObjectInfo(buffer, CL_MEM_FLAGS, sizeof(flags), &flags, nullptr);
  // Only a region's buffer is sure to be released by a client's call.
  if ((flags & CL_MEM_USE_HOST_PTR) != 0) Fault(__func__, nullptr);
  WriteBack(buffer);
  return REAL(clReleaseMemObject)(buffer);
}

cl_int clEnqueueUnmapMemObject(cl_command_queue queue, cl_mem buffer, void* host, cl_uint waits,
                               const cl_event* wait_list, cl_event* event) {
  if (const cl_int fault = Fault(__func__, nullptr)) return fault;
  return REAL(clEnqueueUnmapMemObject)(queue, buffer, host, waits, wait_list, event);
}

cl_int clGetEventProfilingInfo(cl_event event, cl_profiling_info which, size_t size, void* value,
                               size_t* real_size) {
  if (const cl_int fault = Fault(__func__, nullptr)) return fault;
  return REAL(clGetEventProfilingInfo)(event, which, size, value, real_size);
}

cl_int clFinish(cl_command_queue queue) {
  const cl_int error = REAL(clFinish)(queue);
  return error != CL_SUCCESS ? error : Fault(__func__, ContextOf(queue));
}

}  // extern "C"
