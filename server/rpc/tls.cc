#include "server/rpc/tls.h"

#include <utility>

namespace pixmill {

// gRPC asks before each handshake.
grpc_ssl_certificate_config_reload_status ReloadableTls::Fetch(
    void* self, grpc_ssl_server_certificate_config** config) {
  auto& tls = *static_cast<ReloadableTls*>(self);
  const std::lock_guard lock(tls.mutex_);
  const std::shared_ptr<const Certificates::Pems> pems = tls.certificates_.current();
  if (std::exchange(tls.fetched_, pems) == pems)
    return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_UNCHANGED;
  const grpc_ssl_pem_key_cert_pair pair = {pems->key.c_str(), pems->cert.c_str()};
  // gRPC wants some authority even when it will ask no client for a certificate.
  const std::string& authority = pems->client_ca.empty() ? pems->cert : pems->client_ca;
  *config = grpc_ssl_server_certificate_config_create(authority.c_str(), &pair, 1);
  return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_NEW;
}

int ReloadableTls::AddPortToServer(const std::string& address, grpc_server* server) {
  grpc_server_credentials* credentials = grpc_ssl_server_credentials_create_with_options(
      grpc_ssl_server_credentials_create_options_using_config_fetcher(
          certificates_.current()->client_ca.empty()
              ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
              : GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY,
          Fetch, this));
  const int port = grpc_server_add_http2_port(server, address.c_str(), credentials);
  grpc_server_credentials_release(credentials);
  return port;
}

}  // namespace pixmill
