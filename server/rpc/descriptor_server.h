// The Unix sockets over which clients pass the descriptors of their regions. ReserveRegionResponse
// in the contract has the protocol.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "server/base/descriptor.h"
#include "server/base/thread_pool.h"
#include "server/engine/engine.h"
#include "server/gateway/listener.h"

namespace pixmill {

// Thread-safe.
class DescriptorServer {
 public:
  // Listens on an abstract socket, and beside each unix:PATH among gRPC's addresses. `engine` must
  // outlive it.
  static StatusOr<std::unique_ptr<DescriptorServer>> Start(
      const std::vector<std::string>& grpc_addresses, Engine& engine);
  ~DescriptorServer();
  DescriptorServer(const DescriptorServer&) = delete;
  DescriptorServer& operator=(const DescriptorServer&) = delete;

  const std::vector<std::string>& addresses() const { return addresses_; }

 private:
  struct Connection {
    Descriptor socket;
    Time accepted;
    bool has_spoken = false;
    // The worker's own. Empty unless the connection has a region.
    std::string region;
  };

  explicit DescriptorServer(Engine& engine) : engine_(engine) {}

  void Add(int socket);
  void Watch();
  void OnReadable(int socket);
  void Attach(const std::shared_ptr<Connection>& connection, const std::string& region,
              Descriptor memory);
  void DropSilent(Time now);

  Engine& engine_;
  std::vector<std::string> addresses_;
  Descriptor epoll_;
  Descriptor stop_event_;
  std::mutex mutex_;
  std::map<int, std::shared_ptr<Connection>> connections_;
  // Pinning and importing block. One thread, so that a region's end never overtakes its start.
  ThreadPool worker_{1};
  std::thread watcher_;
  std::unique_ptr<Listener> listener_;
};

}  // namespace pixmill
