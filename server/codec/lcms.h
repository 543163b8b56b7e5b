// lcms2, with a bound on the memory that a profile can make it take.
#pragma once

#include <lcms2.h>

#include <memory>

#include "server/codec/bytes.h"
#include "server/codec/codec.h"

namespace pixmill::codec {

// By its header alone: whether it is a profile for such samples. An RGB one suits grey too.
bool IsProfileFor(Bytes icc, Model model);

// Calls fail, as they do for a damaged profile, rather than take more than MostBytes().
class Lcms {
 public:
  using Profile = std::unique_ptr<void, decltype(&cmsCloseProfile)>;

  static int64_t MostBytes(int64_t profile_bytes);

  explicit Lcms(int64_t profile_bytes);
  ~Lcms();
  Lcms(const Lcms&) = delete;
  Lcms& operator=(const Lcms&) = delete;

  cmsContext context() const { return context_; }

  // Null if it is damaged. It must not outlive this.
  Profile Open(Bytes icc) const;

 private:
  int64_t bytes_left_;
  cmsContext context_;
};

}  // namespace pixmill::codec
