// Argument checks shared by the net and CollNet calls. The error paths are out of line, to keep formatting code out of
// the hot path.
#pragma once

#include <cstddef>
#include <limits>
#include <utility>

#include "abi/opaque.h"
#include "base/log.h"
#include "weft/status.h"

namespace weft::abi {

inline constexpr size_t kMaxBufferBytes = std::numeric_limits<ptrdiff_t>::max();

[[gnu::cold, gnu::noinline]] inline Status refuseNull(const char* call, const char* argument) {
  return base::report(Status::InvalidArgument, "{}: {} is a null pointer", call, argument);
}

template <class Size>
[[gnu::cold, gnu::noinline]] Status refuseSize(const char* call, Size size, size_t limit) {
  return base::report(Status::InvalidArgument, "{}: a size of {} bytes is outside 0 to {}", call, size, limit);
}

[[gnu::cold, gnu::noinline]] inline Status refuseInherited(const char* call) {
  return base::report(Status::InvalidUsage, "{}: a forked child cannot use its parent's connections", call);
}

// For a listener, a comm or a request.
inline Status checkObject(const char* call, const char* argument, const void* object) {
  if (isOurs(object)) return Status::Ok;
  return object == nullptr ? refuseNull(call, argument) : refuseInherited(call);
}

template <class Size>
Status checkBuffer(const char* call, const void* data, Size size, size_t limit) {
  if (std::cmp_less(size, 0) || std::cmp_greater(size, limit)) return refuseSize(call, size, limit);
  return data == nullptr && size != 0 ? refuseNull(call, "data") : Status::Ok;
}

}  // namespace weft::abi
