#include "coll/hmac.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <vector>

namespace weft::coll {
namespace {

constexpr size_t kHashBlockBytes = 64;
using HashState = std::array<uint32_t, 8>;

constexpr HashState kInitialHash{0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a,
                                 0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19};
constexpr std::array<uint32_t, 64> kRoundConstants{
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2};

void hashBlock(HashState& state, std::span<const std::byte> block) {
  using std::rotr;
  std::array<uint32_t, kRoundConstants.size()> words{};
  for (size_t i = 0; i < kHashBlockBytes; ++i) words[i / 4] = words[i / 4] << 8 | std::to_integer<uint32_t>(block[i]);
  for (size_t i = kHashBlockBytes / 4; i < words.size(); ++i) {
    const uint32_t x = words[i - 15];
    const uint32_t y = words[i - 2];
    words[i] =
        words[i - 16] + (rotr(x, 7) ^ rotr(x, 18) ^ x >> 3) + words[i - 7] + (rotr(y, 17) ^ rotr(y, 19) ^ y >> 10);
  }
  HashState working = state;
  for (size_t i = 0; i < words.size(); ++i) {
    const auto [a, b, c, d, e, f, g, h] = working;
    const uint32_t t1 =
        h + (rotr(e, 6) ^ rotr(e, 11) ^ rotr(e, 25)) + ((e & f) ^ (~e & g)) + kRoundConstants[i] + words[i];
    const uint32_t t2 = (rotr(a, 2) ^ rotr(a, 13) ^ rotr(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
    working = {t1 + t2, a, b, c, d + t1, e, f, g};
  }
  for (size_t i = 0; i < state.size(); ++i) state[i] += working[i];
}

Digest hashWithKey(std::span<const std::byte> key, std::byte pad, std::span<const std::byte> message) {
  std::vector<std::byte> text(kHashBlockBytes + message.size(), pad);
  for (size_t i = 0; i < key.size(); ++i) text[i] ^= key[i];
  std::ranges::copy(message, text.begin() + kHashBlockBytes);
  return sha256(text);
}

}  // namespace

Digest sha256(std::span<const std::byte> message) {
  // After the message come a one bit, zeros, and its length in bits as the last eight bytes of a block.
  std::vector<std::byte> padded(((message.size() + 8) / kHashBlockBytes + 1) * kHashBlockBytes);
  *std::ranges::copy(message, padded.begin()).out = std::byte{0x80};
  const uint64_t bits = uint64_t{message.size()} * 8;
  for (size_t i = 0; i < 8; ++i) padded[padded.size() - 1 - i] = static_cast<std::byte>(bits >> 8 * i & 0xff);

  HashState state = kInitialHash;
  for (size_t at = 0; at < padded.size(); at += kHashBlockBytes) hashBlock(state, std::span(padded).subspan(at));
  Digest digest;
  for (size_t i = 0; i < digest.bytes.size(); ++i) {
    digest.bytes[i] = static_cast<std::byte>(state[i / 4] >> 8 * (3 - i % 4) & 0xff);
  }
  return digest;
}

Digest hmacSha256(std::span<const std::byte> key, std::span<const std::byte> message) {
  const Digest shortened = sha256(key);
  if (key.size() > kHashBlockBytes) key = shortened.bytes;
  return hashWithKey(key, std::byte{0x5c}, hashWithKey(key, std::byte{0x36}, message).bytes);
}

bool areEqual(const Digest& first, const Digest& second) {
  volatile unsigned difference = 0;  // so that the compiler cannot stop at the first byte that differs
  for (size_t i = 0; i < first.bytes.size(); ++i) {
    difference = difference | std::to_integer<unsigned>(first.bytes[i] ^ second.bytes[i]);
  }
  return difference == 0;
}

}  // namespace weft::coll
