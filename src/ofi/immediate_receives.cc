#include "ofi/immediate_receives.h"

#include <algorithm>

namespace weft::ofi {

Result<void> ImmediateReceives::open(fid_domain* domain, fid_ep* endpoint, size_t count) {
  Result<void> registered = openFid(registration_, "fi_mr_reg", [&](fid_mr** made) {
    return fi_mr_reg(domain, space_.data(), space_.size(), FI_RECV, 0, 0, 0, made, nullptr);
  });
  if (!registered) return registered;
  endpoint_ = endpoint;
  contexts_.resize(std::min(count, kMost));
  for (fi_context2& context : contexts_) unposted_.push_back(&context);
  return checkedCall("fi_recv", [&] {
    const auto code = static_cast<int>(repost());
    return code == -FI_EAGAIN ? 0 : code;
  });
}

bool ImmediateReceives::reclaim(void* context) {
  const uintptr_t offset = reinterpret_cast<uintptr_t>(context) - reinterpret_cast<uintptr_t>(contexts_.data());
  if (offset >= contexts_.size() * sizeof(fi_context2)) return false;
  unposted_.push_back(static_cast<fi_context2*>(context));
  return true;
}

ssize_t ImmediateReceives::repost() {
  for (; endpoint_ != nullptr && !unposted_.empty(); unposted_.pop_back()) {
    const ssize_t code = fi_recv(endpoint_, space_.data(), space_.size(), fi_mr_desc(registration_.get()),
                                 FI_ADDR_UNSPEC, unposted_.back());
    if (code != 0) return code;
  }
  return 0;
}

}  // namespace weft::ofi
