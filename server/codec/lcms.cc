#include "server/codec/lcms.h"

#include <lcms2_plugin.h>
#include <malloc.h>

#include <cstdlib>
#include <new>

namespace pixmill::codec {
namespace {

// Null while the context itself is made or deleted.
int64_t* LcmsBytesLeft(cmsContext context) {
  return static_cast<int64_t*>(cmsGetContextUserData(context));
}

void* LcmsReallocate(cmsContext context, void* old, cmsUInt32Number size) {
  int64_t* left = LcmsBytesLeft(context);
  if (left != nullptr && size > *left) return nullptr;
  const auto freed = static_cast<int64_t>(malloc_usable_size(old));
  void* block = std::realloc(old, std::max(size, 1U));
  if (left != nullptr && block != nullptr) {
    *left += freed - static_cast<int64_t>(malloc_usable_size(block));
  }
  return block;
}

void* LcmsAllocate(cmsContext context, cmsUInt32Number size) {
  return LcmsReallocate(context, nullptr, size);
}

void LcmsFree(cmsContext context, void* block) {
  int64_t* left = LcmsBytesLeft(context);
  if (left != nullptr) *left += static_cast<int64_t>(malloc_usable_size(block));
  std::free(block);
}

}  // namespace

bool IsProfileFor(Bytes icc, Model model) {
  const auto is_class = [icc](std::string_view name) { return HasTextAt(icc, 12, name); };
  if (!is_class("mntr") && !is_class("scnr") && !is_class("prtr") && !is_class("spac"))
    return false;
  if (HasTextAt(icc, 16, "CMYK")) return model == Model::kCmyk;
  if (HasTextAt(icc, 16, "GRAY")) return model == Model::kGray;
  return HasTextAt(icc, 16, "RGB ") && model != Model::kCmyk && model != Model::kOther;
}

// It widens a table's entries, and copies the table for each transform that it tries.
int64_t Lcms::MostBytes(int64_t profile_bytes) { return (4 << 20) + 16 * profile_bytes; }

Lcms::Lcms(int64_t profile_bytes) : bytes_left_(MostBytes(profile_bytes)) {
  // A context keeps copies of these pointers.
  cmsPluginMemHandler memory{.base = {cmsPluginMagicNumber, LCMS_VERSION, cmsPluginMemHandlerSig},
                             .MallocPtr = LcmsAllocate,
                             .FreePtr = LcmsFree,
                             .ReallocPtr = LcmsReallocate};
  context_ = cmsCreateContext(&memory, &bytes_left_);
  if (context_ == nullptr) throw std::bad_alloc();
}

Lcms::~Lcms() { cmsDeleteContext(context_); }

Lcms::Profile Lcms::Open(Bytes icc) const {
  Profile profile(cmsOpenProfileFromMemTHR(context_, icc.data(), icc.size()), cmsCloseProfile);
  // These hold programs of any length. A profile must have the usual tags beside them.
  for (const cmsTagSignature tag :
       {cmsSigDToB0Tag, cmsSigDToB1Tag, cmsSigBToD0Tag, cmsSigBToD1Tag}) {
    while (profile != nullptr && cmsIsTag(profile.get(), tag) != 0) {
      if (cmsWriteTag(profile.get(), tag, nullptr) == 0) profile.reset();
    }
  }
  return profile;
}

}  // namespace pixmill::codec
