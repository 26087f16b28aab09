// HMAC-SHA-256 (RFC 2104, FIPS 180-4). It is written out here so that the plugin needs no further library.
#pragma once

#include <array>
#include <cstddef>
#include <span>

namespace weft::coll {

struct Digest {
  std::array<std::byte, 32> bytes{};

  static void fields(auto& self, auto& io) { io.raw(self.bytes.data(), self.bytes.size()); }
};

Digest sha256(std::span<const std::byte> message);
Digest hmacSha256(std::span<const std::byte> key, std::span<const std::byte> message);
// Takes a time that does not depend on where the two differ.
bool areEqual(const Digest& first, const Digest& second);

}  // namespace weft::coll
