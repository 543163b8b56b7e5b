#include "server/gateway/certificates.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509.h>

#include "server/base/files.h"

namespace pixmill {
namespace {

// A key that needs a passphrase must fail, and not ask for one on the terminal.
int NoPassphrase(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*data*/) { return -1; }

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

// The first of its kind in `pem`, or null.
template <typename T>
Owned<T> Parse(const std::string& pem, T* (*read)(BIO*, T**, pem_password_cb*, void*),
               void (*destroy)(T*)) {
  const Owned<BIO> source(BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_vfree);
  Owned<T> parsed(read(source.get(), nullptr, NoPassphrase, nullptr), destroy);
  ERR_clear_error();
  return parsed;
}

Status Unusable(const char* flag, const std::filesystem::path& file, const char* problem) {
  return absl::InvalidArgumentError(StrCat(flag, " ", Quote(file.string()), " ", problem));
}

StatusOr<std::string> Read(const char* flag, const std::filesystem::path& file) {
  std::optional<std::string> text = ReadFile(file);
  if (!text) return Unusable(flag, file, "cannot be read");
  return *std::move(text);
}

}  // namespace

StatusOr<bool> Certificates::Load() {
  Pems pems;
  ASSIGN_OR_RETURN(pems.cert, Read("--tls-cert", cert_));
  ASSIGN_OR_RETURN(pems.key, Read("--tls-key", key_));
  const Owned<X509> cert = Parse(pems.cert, PEM_read_bio_X509, X509_free);
  if (cert == nullptr) return Unusable("--tls-cert", cert_, "has no PEM certificate");
  const Owned<EVP_PKEY> key = Parse(pems.key, PEM_read_bio_PrivateKey, EVP_PKEY_free);
  if (key == nullptr) return Unusable("--tls-key", key_, "has no PEM key without a passphrase");
  if (X509_check_private_key(cert.get(), key.get()) != 1) {
    ERR_clear_error();
    return Unusable("--tls-key", key_, "is not the key of --tls-cert");
  }
  if (!client_ca_.empty()) {
    ASSIGN_OR_RETURN(pems.client_ca, Read("--tls-client-ca", client_ca_));
    if (Parse(pems.client_ca, PEM_read_bio_X509, X509_free) == nullptr) {
      return Unusable("--tls-client-ca", client_ca_, "has no PEM certificate");
    }
  }
  const std::lock_guard lock(mutex_);
  if (pems == *pems_) return false;
  pems_ = std::make_shared<Pems>(std::move(pems));
  return true;
}

std::shared_ptr<const Certificates::Pems> Certificates::current() const {
  const std::lock_guard lock(mutex_);
  return pems_;
}

}  // namespace pixmill
