// Copies into memory that a GPU reads. Each aligned 8 bytes of the target change in one store, which memcpy does not
// promise: under NCCL's LL protocol the GPU polls such words (4 bytes of data, 4 of flag) while they are being written.
#pragma once

#include <cstddef>
#include <span>

namespace weft::base {

// If the target is whole aligned lines of 128 bytes, the last word of each also appears last, as LL128 needs.
void copyWholeWords(std::byte* target, std::span<const std::byte> source);

// Uses non-temporal stores where it can, since a GPU reads memory faster than it reads a core's cache. The words appear
// in any order.
void streamWholeWords(std::byte* target, std::span<const std::byte> source);

}  // namespace weft::base
