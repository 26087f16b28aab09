// NCCL uses a plugin only if its name equals NCCL_NET, in any letter case, or if that is unset.
#pragma once

#include <string_view>

namespace weft::plugin {

// The plugin's name, null-terminated: the name of aws-ofi-nccl's that NCCL_NET asks for, or else "weft".
std::string_view networkNameFor(std::string_view ncclNet) noexcept;
bool asksForAnotherNetwork(std::string_view ncclNet) noexcept;

}  // namespace weft::plugin
