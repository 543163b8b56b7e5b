#pragma once

#include <sys/random.h>

#include <array>
#include <cerrno>
#include <string>

#include "absl/strings/escaping.h"
#include "server/base/status.h"

namespace pixmill {

// 128 bits that nobody can guess, in hexadecimal.
inline StatusOr<std::string> SecretName() {
  std::array<char, 16> bits{};
  ssize_t got = 0;
  do {
    got = getrandom(bits.data(), bits.size(), 0);
  } while (got < 0 && errno == EINTR);
  if (got != std::ssize(bits)) return absl::UnavailableError("the host gives no random numbers");
  return absl::BytesToHexString({bits.data(), bits.size()});
}

}  // namespace pixmill
