// Argument checks shared by the calls of all tables. The error paths are out of line, to keep formatting code out of
// the hot path.
#pragma once

#include <fcntl.h>

#include <cstddef>
#include <limits>
#include <optional>
#include <utility>

#include "abi/opaque.h"
#include "base/log.h"
#include "nccl/types.h"
#include "weft/transport.h"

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

// As in NCCL's own transport, a descriptor of -1 means that there is no dma-buf after all.
inline std::optional<DmaBuf> dmaBufOf(int type, uint64_t offset, int fd) {
  return fd != -1 && type != nccl::kPtrHost ? std::optional(DmaBuf{fd, offset}) : std::nullopt;
}

inline Status describeMemory(const char* call, void* data, size_t size, int type, std::optional<DmaBuf> dmaBuf,
                             Memory& memory) {
  if (type != nccl::kPtrHost && type != nccl::kPtrCuda) {
    return base::report(Status::InvalidArgument, "{}: type {} is neither host memory ({}) nor GPU memory ({})", call,
                        type, nccl::kPtrHost, nccl::kPtrCuda);
  }
  if (dmaBuf && fcntl(dmaBuf->descriptor, F_GETFD) < 0) {
    return base::report(Status::InvalidArgument, "{}: descriptor {} is not open", call, dmaBuf->descriptor);
  }
  memory = {static_cast<std::byte*>(data), size, type == nccl::kPtrHost ? MemoryKind::Host : MemoryKind::Gpu, dmaBuf};
  return Status::Ok;
}

}  // namespace weft::abi
