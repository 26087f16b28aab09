// Lossless packing of floating-point numbers. It needs no data type, and keeps every bit pattern. See format.h.
#pragma once

#include <cstddef>
#include <span>

namespace weft::pack {

// So many bytes at the start of the packed form are left for the caller.
inline constexpr size_t kHeaderBytes = 8;

// Whether this CPU has the vector instructions that make packing fast enough to use. Any CPU can unpack.
bool isFastHere();

// Returns the size of the packed form, or zero if that would not fit in `space`, or a sample says that there is nothing
// to gain. The two must not overlap.
size_t pack(std::span<const std::byte> source, std::span<std::byte> space);

// `buffer` has the size of the source, and starts with its packed form. Any input is safe, even one that changes
// meanwhile. False if it is malformed, and then the buffer holds nothing of use.
[[nodiscard]] bool unpackInPlace(std::span<std::byte> buffer, size_t packedBytes);

}  // namespace weft::pack
