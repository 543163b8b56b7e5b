#include "pixmill/client/internal/replicas.h"

#include <arpa/inet.h>
#include <openssl/err.h>
#include <openssl/pem.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <fstream>
#include <random>
#include <sstream>
#include <system_error>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "pixmill/client/transport.h"

namespace pixmill::client::internal {
namespace {

constexpr int kMaxConnections = 1000;
constexpr char kBalanced[] = R"({"loadBalancingConfig": [{"round_robin": {}}],
                                 "healthCheckConfig": {"serviceName": ""}})";

// AF_INET or AF_INET6 for an IP address, else AF_UNSPEC.
int FamilyOf(const std::string& address) {
  in6_addr parsed{};
  for (const int family : {AF_INET, AF_INET6}) {
    if (inet_pton(family, HostOf(address).c_str(), &parsed) == 1) return family;
  }
  return AF_UNSPEC;
}

bool IsIpList(const std::string& target) {
  return (target.starts_with("ipv4:") || target.starts_with("ipv6:")) &&
         absl::StrContains(target, ',');
}

bool IsOneDaemon(const std::string& target) {
  if (IsUnixAddress(target) || absl::StartsWithIgnoreCase(target, "localhost:")) return true;
  return !IsIpList(target) && FamilyOf(target) != AF_UNSPEC;
}

std::string PortOf(const std::string& address) { return address.substr(address.rfind(':') + 1); }

absl::Status ReadPem(const std::string& path, std::string& text) {
  if (path.empty()) return absl::OkStatus();
  std::ifstream file(path);
  if (!file) {
    return absl::InvalidArgumentError(
        absl::StrCat("cannot read ", path, ": ", std::generic_category().message(errno)));
  }
  text = (std::ostringstream() << file.rdbuf()).str();
  return absl::OkStatus();
}

// Null if the text has no such object, or one under a password.
template <typename T>
auto FromPem(const std::string& text, T* (*read)(BIO*, T**, pem_password_cb*, void*),
             void (*free)(T*)) {
  const std::unique_ptr<BIO, int (*)(BIO*)> bio(BIO_new_mem_buf(text.c_str(), -1), BIO_free);
  const auto no_password = [](char*, int, int, void*) { return 0; };
  return std::unique_ptr<T, void (*)(T*)>(read(bio.get(), nullptr, no_password, nullptr), free);
}

// gRPC would report these faults as a daemon that does not answer.
absl::Status CheckPem(const TlsOptions& tls, const grpc::SslCredentialsOptions& pem) {
  const auto authority = FromPem(pem.pem_root_certs, PEM_read_bio_X509, X509_free);
  const auto cert = FromPem(pem.pem_cert_chain, PEM_read_bio_X509, X509_free);
  const auto key = FromPem(pem.pem_private_key, PEM_read_bio_PrivateKey, EVP_PKEY_free);
  std::string fault;
  if (!tls.ca_file.empty() && !authority) {
    fault = tls.ca_file + " has no PEM certificate";
  } else if (!tls.cert_file.empty() && !cert) {
    fault = tls.cert_file + " has no PEM certificate";
  } else if (cert && (!key || X509_check_private_key(cert.get(), key.get()) != 1)) {
    fault = absl::StrCat(tls.key_file, " is not the unencrypted PEM key of ", tls.cert_file);
  }
  ERR_clear_error();
  return fault.empty() ? absl::OkStatus() : absl::InvalidArgumentError(fault);
}

absl::StatusOr<std::shared_ptr<grpc::ChannelCredentials>> LoadTls(const TlsOptions& tls) {
  if (tls.cert_file.empty() != tls.key_file.empty()) {
    return absl::InvalidArgumentError("a client certificate and its key go together");
  }
  grpc::SslCredentialsOptions pem;
  absl::Status status = ReadPem(tls.ca_file, pem.pem_root_certs);
  status.Update(ReadPem(tls.cert_file, pem.pem_cert_chain));
  status.Update(ReadPem(tls.key_file, pem.pem_private_key));
  status.Update(CheckPem(tls, pem));
  if (!status.ok()) return status;
  return grpc::SslCredentials(pem);
}

}  // namespace

std::chrono::system_clock::time_point ForGrpc(Time time) {
  using std::chrono::system_clock;
  return time == Time::max() ? system_clock::time_point::max()
                             : system_clock::now() + (time - Clock::now());
}

Channel::Channel(std::string target, int number, const std::shared_ptr<grpc::Channel>& channel)
    : target(std::move(target)),
      number(number),
      grpc_channel(channel),
      stub(v1::Pixmill::NewStub(channel)),
      raw_stub(channel) {}

bool Channel::down() const {
  return grpc_channel->GetState(false) >= GRPC_CHANNEL_TRANSIENT_FAILURE;
}

absl::StatusOr<std::vector<std::string>> TargetsOf(const std::string& addresses, bool join) {
  // A path may have commas of its own.
  const bool one_path =
      IsUnixAddress(addresses) && addresses.find(':', addresses.find(',')) == std::string::npos;
  if (one_path || IsIpList(addresses)) return std::vector{addresses};

  std::vector<std::string> targets = absl::StrSplit(addresses, ',');
  for (std::string& target : targets) {
    absl::StripAsciiWhitespace(&target);
    if (target.empty()) {
      return absl::InvalidArgumentError(
          absl::StrCat("an address is empty in \"", absl::CEscape(addresses), "\""));
    }
  }
  if (targets.size() == 1) return targets;
  // A stream or a home goes to the first replica that connects, which should differ by client.
  std::shuffle(targets.begin(), targets.end(), std::random_device());
  const int family = FamilyOf(targets[0]);
  const bool alike = std::all_of(targets.begin(), targets.end(), [&](const std::string& target) {
    return FamilyOf(target) == family && (absl::ascii_isdigit(target[0]) || target[0] == '[');
  });
  if (!join || !alike || family == AF_UNSPEC) return targets;
  return std::vector{
      absl::StrCat(family == AF_INET ? "ipv4:" : "ipv6:", absl::StrJoin(targets, ","))};
}

Replicas::Replicas(std::string address, ClientOptions options)
    : address_(std::move(address)), options_(std::move(options)) {
  problem_ = Connect();
}

absl::Status Replicas::Connect() {
  if (options_.connections < 1 || options_.connections > kMaxConnections) {
    return absl::InvalidArgumentError(absl::StrCat("connections must be 1 to ", kMaxConnections));
  }
  // gRPC aborts the process on other bytes in a header.
  if (!std::all_of(options_.token.begin(), options_.token.end(), absl::ascii_isprint)) {
    return absl::InvalidArgumentError("the token has a character that is not printable ASCII");
  }
  if (options_.tls) {
    auto credentials = LoadTls(*options_.tls);
    if (!credentials.ok()) return credentials.status();
    tls_ = *std::move(credentials);
  }
  // One target has one name to check certificates against.
  const auto targets = TargetsOf(address_, !options_.tls || !options_.tls->server_name.empty());
  if (!targets.ok()) return targets.status();

  grpc::ChannelArguments arguments;
  if (targets->size() > 1 || !IsOneDaemon(targets->front())) {
    for (const std::string& target : *targets) spares_.push_back(Open(target, 0, {}));
    arguments.SetServiceConfigJSON(kBalanced);
  }
  for (int i = 0; i < options_.connections; ++i) {
    for (const std::string& target : *targets) {
      channels_.push_back(Open(target, static_cast<int>(channels_.size()), arguments));
    }
  }
  return absl::OkStatus();
}

ChannelPtr Replicas::Open(const std::string& target, int number,
                          grpc::ChannelArguments arguments) const {
  // gRPC's retries would copy every message, and still give up on large ones.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  // Behind a proxy, a new connection would not find the old one's handles.
  arguments.SetInt(GRPC_ARG_CLIENT_IDLE_TIMEOUT_MS, INT_MAX);
  // A replica that restarts often comes back at another address.
  arguments.SetInt(GRPC_ARG_DNS_MIN_TIME_BETWEEN_RESOLUTIONS_MS, 1000);
  if (IsIpList(target)) arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  const bool secure = tls_ != nullptr && !IsUnixAddress(target);
  if (secure && !options_.tls->server_name.empty()) {
    arguments.SetSslTargetNameOverride(options_.tls->server_name);
  }
  return std::make_shared<Channel>(
      target, number,
      OpenChannel(target, arguments, secure ? tls_ : grpc::InsecureChannelCredentials()));
}

void Replicas::Configure(grpc::ClientContext& context, Time deadline) const {
  context.set_deadline(ForGrpc(deadline));
  if (!options_.token.empty()) context.AddMetadata("authorization", "Bearer " + options_.token);
}

absl::Status Replicas::StatusOf(const grpc::Status& status, const grpc::ClientContext& context,
                                const Channel& channel) const {
  return StatusOfCall(status, context,
                      channel.number == Channel::kHome ? channel.target : address_);
}

ChannelPtr Replicas::Any() {
  if (channels_.size() == 1 && spares_.empty()) return channels_[0];
  const size_t turn = turn_++;
  for (const std::vector<ChannelPtr>* channels : {&channels_, &spares_}) {
    for (size_t skipped = 0; skipped < channels->size(); ++skipped) {
      const ChannelPtr& channel = (*channels)[(turn + skipped) % channels->size()];
      if (!channel->down()) return channel;
    }
  }
  return spares_.empty() ? channels_[0] : spares_[0];
}

absl::StatusOr<ChannelPtr> Replicas::Home(Time deadline) {
  if (spares_.empty()) return channels_[0];
  if (const std::lock_guard lock(mutex_); home_ != nullptr) return home_;

  // gRPC's balancer chooses, and the answer tells whom.
  const ChannelPtr balanced = Any();
  grpc::ClientContext context;
  Configure(context, deadline);
  v1::DescribeResponse ignored;
  const grpc::Status status = balanced->stub->Describe(&context, {}, &ignored);
  if (!status.ok()) return StatusOf(status, context, *balanced);
  const std::lock_guard lock(mutex_);
  if (home_ == nullptr) home_ = OpenReplica(*balanced, context.peer());
  return home_;
}

ChannelPtr Replicas::OpenReplica(const Channel& balanced, const std::string& peer) {
  const bool by_name = !IsIpList(balanced.target) && !IsOneDaemon(balanced.target);
  // A peer on another port is an HTTP proxy, which alone can reach the name.
  const bool peer_is_replica =
      IsIpList(balanced.target) || (by_name && PortOf(peer) == PortOf(balanced.target));
  const std::string& target = peer_is_replica ? peer : balanced.target;
  std::erase_if(by_peer_, [](const auto& entry) { return entry.second.expired(); });
  if (ChannelPtr known = by_peer_[target].lock()) return known;

  grpc::ChannelArguments arguments;
  if (peer_is_replica) arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  if (peer_is_replica && by_name && (!options_.tls || options_.tls->server_name.empty())) {
    const std::string host_and_port = balanced.target.substr(balanced.target.rfind('/') + 1);
    arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY,
                        absl::StrCat(HostOf(host_and_port), ":", PortOf(host_and_port)));
  }
  ChannelPtr channel = Open(target, Channel::kHome, arguments);
  by_peer_[target] = channel;
  return channel;
}

void Replicas::Leave(const ChannelPtr& channel) {
  const std::lock_guard lock(mutex_);
  if (home_ == channel) home_ = nullptr;
}

void Replicas::Remember(const std::string& handle, const ChannelPtr& channel) {
  if (spares_.empty()) return;  // The home never moves.
  const std::lock_guard lock(mutex_);
  by_handle_[handle] = channel;
}

void Replicas::Forget(const std::string& handle) {
  const std::lock_guard lock(mutex_);
  by_handle_.erase(handle);
}

ChannelPtr Replicas::ChannelOf(const std::string& handle) {
  const std::lock_guard lock(mutex_);
  const auto found = by_handle_.find(handle);
  return found == by_handle_.end() ? nullptr : found->second;
}

void Replicas::NoteAnswer() {
  if (down_since_.load() != Time::max()) down_since_ = Time::max();
}

Time Replicas::DownSince() {
  const auto is_down = [](const ChannelPtr& channel) { return channel->down(); };
  // A target's channels share their fate, and some may never have been tried.
  if (std::none_of(channels_.begin(), channels_.end(), is_down) ||
      !std::all_of(spares_.begin(), spares_.end(), is_down)) {
    return Time::max();
  }
  Time up = Time::max();
  down_since_.compare_exchange_strong(up, Clock::now());
  return down_since_;
}

}  // namespace pixmill::client::internal
