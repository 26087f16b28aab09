// Contents for messages in which every word depends on the message's number and on its own offset, so that a stale,
// shifted or misdelivered piece shows.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "pack/samples.h"

namespace weft::cli {

// Which bytes of a message are written or checked. Those between the markers are called its background.
enum class Coverage : uint8_t {
  Whole,    // every byte
  Markers,  // one word in every 16 KiB, and the last bytes: cheap enough to use while the clock runs
};

// A number that looks unrelated to `value`.
uint64_t scramble(uint64_t value);

void writePattern(std::span<std::byte> message, pack::Values values, uint64_t number, Coverage coverage);
// The offset of the first covered byte that is not what writePattern puts there.
std::optional<size_t> findMismatch(std::span<const std::byte> message, pack::Values values, uint64_t number,
                                   Coverage coverage);

}  // namespace weft::cli
