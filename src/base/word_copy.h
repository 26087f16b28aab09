#pragma once

#include <cstddef>
#include <span>

namespace weft::base {

// Copies so that each aligned 8 bytes of the target change in one store, which memcpy does not promise.
// Under NCCL's LL protocol the GPU polls such words (4 bytes of data, 4 of flag) while they are being written.
void copyWholeWords(std::byte* target, std::span<const std::byte> source);

}  // namespace weft::base
