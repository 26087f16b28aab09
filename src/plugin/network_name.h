// NCCL uses a plugin only if its name equals NCCL_NET, in any letter case, or if that is unset.
#pragma once

#include <string_view>

namespace weft::plugin {

// The name that answers to this value of NCCL_NET: one of aws-ofi-nccl's, or else "weft". It ends in a null.
std::string_view networkNameFor(std::string_view ncclNet) noexcept;
bool asksForAnotherNetwork(std::string_view ncclNet) noexcept;

}  // namespace weft::plugin
