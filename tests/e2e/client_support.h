// A real daemon, and what the C++ client's tests send it and check.
#pragma once

#include <arpa/inet.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <filesystem>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "gtest/gtest.h"
#include "opencv2/core.hpp"
#include "pixmill/client/client.h"

namespace pixmill::client {

inline constexpr char kSharing[] = "--allow-shared-memory";
inline constexpr char kTranspose[] = R"([{"transpose": {}}])";

// Holds a loopback port that refuses connections.
class Port {
 public:
  Port() : fd_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
    sockaddr_in local{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof local;
    EXPECT_EQ(bind(fd_, reinterpret_cast<sockaddr*>(&local), size), 0);
    EXPECT_EQ(getsockname(fd_, reinterpret_cast<sockaddr*>(&local), &size), 0);
    address_ = "127.0.0.1:" + std::to_string(ntohs(local.sin_port));
  }
  ~Port() { close(fd_); }

  const std::string& address() const { return address_; }

 private:
  int fd_;
  std::string address_;
};

class Daemon {
 public:
  explicit Daemon(std::vector<std::string> arguments = {}, const std::string& address = "") {
    {
      const Port grpc_port;
      const Port http_port;
      address_ = address.empty() ? grpc_port.address() : address;
      arguments.insert(arguments.begin(), {PIXMILLD, "--listen", address_, "--metrics-listen",
                                           http_port.address(), "--cache-dir", CACHE_DIR});
    }
    std::vector<char*> argv(arguments.size() + 1);
    for (size_t i = 0; i < arguments.size(); ++i) argv[i] = arguments[i].data();
    pid_ = vfork();
    if (pid_ == 0) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);  // A test that crashes leaves no daemon behind.
      execv(argv[0], argv.data());
      _exit(127);
    }
    EXPECT_TRUE(AwaitAnswer()) << "pixmilld did not start";
  }

  ~Daemon() {
    if (pid_ <= 0) return;
    int status = -1;
    kill(pid_, SIGTERM);
    waitpid(pid_, &status, 0);
    EXPECT_EQ(status, 0);
  }

  void Kill() {
    if (pid_ <= 0) return;
    kill(pid_, SIGKILL);
    waitpid(std::exchange(pid_, -1), nullptr, 0);
  }

  const std::string& address() const { return address_; }
  Client Connect() const { return Client(address_, {.timeout = std::chrono::seconds(120)}); }

 private:
  bool AwaitAnswer() {
    for (int attempt = 0; attempt < 3000 && pid_ > 0; ++attempt) {
      if (Connect().Describe().ok()) return true;
      if (waitpid(pid_, nullptr, WNOHANG) != 0) pid_ = -1;
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
    return false;
  }

  std::string address_;
  pid_t pid_;
};

inline cv::Mat Noise(const std::vector<int>& sizes, int type) {
  cv::Mat mat(sizes, type);
  cv::randu(mat, cv::Scalar::all(0), cv::Scalar::all(256));  // OpenCV's generator has a fixed seed.
  return mat;
}

inline testing::AssertionResult Near(const absl::StatusOr<cv::Mat>& got, const cv::Mat& expected,
                                     double tolerance = 0) {
  if (!got.ok()) return testing::AssertionFailure() << got.status();
  if (got->size != expected.size || got->type() != expected.type()) {
    return testing::AssertionFailure() << "got " << got->size << " of type " << got->type();
  }
  const double difference = cv::norm(*got, expected, cv::NORM_INF);
  return testing::AssertionResult(difference <= tolerance) << "they differ by " << difference;
}

inline v1::RunRequest Transposing(const Input& input) {
  return MakeRequest(ParseSteps(kTranspose).value(), {{"x", input}}).value();
}

inline absl::StatusOr<cv::Mat> MatOf(const absl::StatusOr<v1::RunResponse>& response) {
  return response.ok() ? ToMat(response->outputs(0)) : response.status();
}

inline absl::StatusOr<cv::Mat> MatIn(const Slot& slot,
                                     const absl::StatusOr<v1::RunResponse>& response) {
  if (!response.ok()) return response.status();
  v1::Tensor tensor = response->outputs(0);
  const std::span<char> bytes = slot.output.BytesOf(tensor).value();
  tensor.set_data(bytes.data(), bytes.size());
  return ToMat(tensor);
}

inline testing::AssertionResult TransposesThrough(const SharedRing& ring, const Client& client) {
  const cv::Mat image = Noise({20, 30}, CV_8UC3);
  const auto slot = ring.Acquire();
  v1::RunRequest request = Transposing(image);
  EXPECT_TRUE(slot->Attach(request).ok());
  return Near(MatIn(*slot, client.Run(request)), image.t());
}

inline int OwnSharedObjects() {
  const std::string start = "pixmill-" + std::to_string(getpid()) + "-";
  int count = 0;
  for (const auto& entry : std::filesystem::directory_iterator("/dev/shm")) {
    count += entry.path().filename().string().starts_with(start) ? 1 : 0;
  }
  return count;
}

inline constexpr RingOptions kRing{.slots = 3, .input_bytes = 2000, .output_bytes = 2000};

}  // namespace pixmill::client
