// A stripe whose floats are packed. It lands at the start of its own place in the remote buffer, and is unpacked there.
//
// The write's checksum covers the packed bytes, so nothing is unpacked on the word of damaged immediate data. A second
// checksum, in the header, covers the original bytes. Once unpacked, the stripe is checked by that like any other.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "fabric/fabric.h"

namespace weft::stripe {

// Whether stripes can be packed on this provider. A buffer that a GPU polls is never written in place on such a one.
bool canPack(const fabric::Traits& traits);

// Returns the size of the packed stripe, or zero if packing saves too little. `space` is as large as the stripe, and
// `immediate` is what the stripe would carry unpacked.
size_t packStripe(std::span<const std::byte> stripe, uint32_t immediate, std::span<std::byte> space);

// If a packed stripe lies intact at `place`, unpacks it and gives `write` the immediate data and the checksum of an
// unpacked one. Otherwise `write` stays as it is.
void unpackStripe(std::span<std::byte> place, fabric::Completion& write);

}  // namespace weft::stripe
