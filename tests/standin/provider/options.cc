// fi_cancel, fi_setopt and fi_getopt. Old headers lack most options, and so does a stand-in that is built with them.
#include <rdma/fi_errno.h>
#include <rdma/fi_ext.h>

#include <algorithm>

#include "standin/provider/cxi_release.h"
#include "standin/provider/domain.h"
#include "standin/provider/endpoint.h"

#define STANDIN_HAS_OPTIONS (FI_MAJOR_VERSION > 1 || FI_MINOR_VERSION >= 22)

namespace weft::standin {
namespace {

[[maybe_unused]] int setFlag(bool& flag, const void* value, size_t bytes, bool canBeTrue = true) {
  demand(bytes == sizeof(bool), "options", "the value must be a bool");
  if (*static_cast<const bool*>(value) && !canBeTrue) return -FI_EOPNOTSUPP;
  flag = *static_cast<const bool*>(value);
  return 0;
}

template <class Value>
int tell(Value value, void* space, size_t* bytes) {
  demand(*bytes == sizeof value, "options", "the space is for a value of another type");
  *static_cast<Value*>(space) = value;
  return 0;
}

int setOption(fid* handle, int level, int option, [[maybe_unused]] const void* value, [[maybe_unused]] size_t bytes) {
  auto& endpoint = as<Endpoint>(handle);
  const Personality& personality = endpoint.domain.personality;
  const Call call(endpoint.domain);
  demand(level == FI_OPT_ENDPOINT && !endpoint.enabled, "options", "they are set on an endpoint before fi_enable");
  demand(option >= 0 || personality.isEfa(), "options", "this one belongs to another provider");
#if STANDIN_HAS_OPTIONS
  switch (option) {
    case FI_OPT_CUDA_API_PERMITTED:
      if (!personality.isEfa() && !cxiRelease().knowsCudaOption) return -FI_ENOPROTOOPT;
      if (gpuInterface() != FI_HMEM_CUDA) return personality.isEfa() ? -FI_EINVAL : -FI_EOPNOTSUPP;
      if (machineLacks("peer-to-peer")) return -FI_EOPNOTSUPP;
      return setFlag(endpoint.callsCuda, value, bytes);
    case FI_OPT_SHARED_MEMORY_PERMITTED:
      return personality.isEfa() ? setFlag(endpoint.usesSharedMemory, value, bytes) : -FI_ENOPROTOOPT;
    case FI_OPT_EFA_WRITE_IN_ORDER_ALIGNED_128_BYTES:
      return setFlag(endpoint.ordersWrites, value, bytes, personality.canOrderWrites && !machineLacks("order-option"));
    case FI_OPT_EFA_SENDRECV_IN_ORDER_ALIGNED_128_BYTES:
      return setFlag(endpoint.ordersSends, value, bytes, personality.canOrderSends);
    default:
      break;
  }
#endif
  return -FI_ENOPROTOOPT;
}

int getOption(fid* handle, int level, int option, [[maybe_unused]] void* space, [[maybe_unused]] size_t* bytes) {
  auto& endpoint = as<Endpoint>(handle);
  const Personality& personality = endpoint.domain.personality;
  const Call call(endpoint.domain);
  demand(level == FI_OPT_ENDPOINT && (option >= 0 || personality.isEfa()), "options",
         "this one belongs to another provider");
#if STANDIN_HAS_OPTIONS
  if (option == FI_OPT_EFA_EMULATED_WRITE) return tell(personality.emulatesWrites, space, bytes);
#endif
  return -FI_ENOPROTOOPT;
}

// This ends only a receive that no message has met yet.
ssize_t cancelReceive(fid* handle, void* context) {
  auto& endpoint = as<Endpoint>(handle);
  const Call call(endpoint.domain);
  const auto found = std::ranges::find(endpoint.receives, context, &Receive::context);
  if (found == endpoint.receives.end()) return 0;
  endpoint.complete(found->space, {{context, FI_RECV, 0, nullptr, 0}, FI_ECANCELED, &endpoint.receiveDepth});
  endpoint.receives.erase(found);
  return 0;
}

}  // namespace

fi_ops_ep* optionCalls() {
  static fi_ops_ep calls{sizeof calls, cancelReceive, getOption, setOption, nullptr, nullptr, nullptr, nullptr};
  return &calls;
}

}  // namespace weft::standin
