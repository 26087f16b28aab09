#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace weft::base {

// CRC-32C, as in iSCSI. To go on from earlier bytes, pass their checksum as the seed.
uint32_t crc32c(std::span<const std::byte> bytes, uint32_t seed = 0);

}  // namespace weft::base
