// CRC-32C by the CPU's CRC instruction alone, which is the fastest way for short inputs.
//
// Include this inside a namespace that has `step(crc, word)` for words of 1, 2, 4 and 8 bytes. It includes nothing, and
// has no include guard.

template <class Word>
[[gnu::always_inline]] inline Word loadAt(const std::byte* data) {
  Word word;
  std::memcpy(&word, data, sizeof word);
  return word;
}

// The register has 64 bits here, as it has in x86's instruction, which saves a move for each word.
template <size_t Bytes>
[[gnu::always_inline]] inline uint64_t stepOver(uint64_t crc, const std::byte* data) {
#pragma GCC unroll 8
  for (size_t at = 0; at < Bytes; at += 8) crc = step(crc, loadAt<uint64_t>(data + at));
  return crc;
}

inline uint32_t updateSerially(uint32_t start, const std::byte* data, size_t bytes) {
  uint64_t wide = start;
  for (; bytes >= 32; bytes -= 32, data += 32) wide = stepOver<32>(wide, data);
  if ((bytes & 16) != 0) wide = stepOver<16>(wide, std::exchange(data, data + 16));
  if ((bytes & 8) != 0) wide = stepOver<8>(wide, std::exchange(data, data + 8));
  auto crc = static_cast<uint32_t>(wide);
  if ((bytes & 4) != 0) crc = step(crc, loadAt<uint32_t>(std::exchange(data, data + 4)));
  if ((bytes & 2) != 0) crc = step(crc, loadAt<uint16_t>(std::exchange(data, data + 2)));
  return (bytes & 1) != 0 ? step(crc, loadAt<uint8_t>(data)) : crc;
}
