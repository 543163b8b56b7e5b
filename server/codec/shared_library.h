// Libraries that are loaded when a file needs them, so that the daemon runs without them.
#pragma once

#include <dlfcn.h>

#include "server/base/status.h"

namespace pixmill::codec {

// A base for a table of functions, each declared by PIXMILL_IMPORT. A library stays loaded, so
// making a table again is quick; and one that is installed later is found without a restart.
class SharedLibrary {
 public:
  // BadRequest() with the package to install, if the library or one of its functions is missing.
  const Status& status() const { return status_; }

 protected:
  SharedLibrary(const char* format, const char* file, const char* package)
      : format_(format),
        file_(file),
        package_(package),
        handle_(dlopen(file, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE)) {}

  void* Find(const char* function) {
    void* found = handle_ != nullptr ? dlsym(handle_, function) : nullptr;
    if (found == nullptr && status_.ok()) {
      status_ =
          BadRequest(format_, " needs ", handle_ != nullptr ? "a newer " : "", file_,
                     ", which the daemon cannot load; install the package ", package_, " there");
    }
    return found;
  }

 private:
  const char* format_;
  const char* file_;
  const char* package_;
  void* handle_;
  Status status_;
};

}  // namespace pixmill::codec

// NOLINTNEXTLINE(bugprone-macro-parentheses): `name` is declared.
#define PIXMILL_IMPORT(name) decltype(&::name) name = reinterpret_cast<decltype(name)>(Find(#name))
