// The packed form, which is the same for every kernel. Numbers are little-endian.
//
//   packed   the caller's header, the blocks, and the source's last bytes that fill no group
//   block    four planes, then their size in 16 bits. It stands for kBlockBytes of the source, or for what is left
//   plane    any levels of the kinds OneSymbol, ThreeSymbols and LowBits, and then one of Plain or Constant
//
// Each 16 bits of the source are first rotated left by one, which makes the exponent of a bf16 or fp32 a whole byte.
// Plane p then takes byte p of every 32-bit word. So exponents, mantissas and the zero halves of bf16 held in fp32 each
// have planes of their own. Within a group, which is four rows of 16 words, word w of row r gives byte 4 * w + r of the
// plane. Vectors of any width can do that with shifts.
//
// A level gives short codes to the commonest bytes, and passes the others on to the next level. That comes within a few
// percent of a Huffman code, and takes only comparisons. A level's bitmaps have a bit for each of its bytes, and are
// padded with zeros to whole 64-bit words.
//
// No block ends later in the packed form than it does in the source. So blocks can be unpacked in place, last first.
#pragma once

#include <cstddef>
#include <cstdint>

namespace weft::pack {

inline constexpr size_t kPlanes = 4;
inline constexpr size_t kRowBytes = 64;
inline constexpr size_t kGroupBytes = kPlanes * kRowBytes;
inline constexpr size_t kBlockBytes = size_t{32} * 1024;  // its planes fit the first-level cache
inline constexpr size_t kMaxLevels = 8;                   // before the last

using BlockSize = uint16_t;

// A level's first byte, and what follows it.
enum class Level : uint8_t {
  Plain,         // the bytes
  Constant,      // the byte that they all equal
  OneSymbol,     // a byte, and a bitmap of those that differ and are passed on
  ThreeSymbols,  // three bytes, and bitmaps of the low and the high bits of an index to them; index 3 is passed on
  LowBits,       // bitmaps of the three low bits. All bytes are passed on without them, which leaves an fp16's exponent
};

inline constexpr size_t kLowBits = 3;

constexpr size_t bitmapBytes(size_t count) { return (count + 63) / 64 * 8; }
constexpr size_t symbolsOf(Level level) { return level == Level::ThreeSymbols ? 3 : level == Level::OneSymbol ? 1 : 0; }
constexpr size_t bitmapsOf(Level level) {
  return level == Level::LowBits ? kLowBits : level == Level::ThreeSymbols ? 2 : 1;
}
// For the levels that pass bytes on. It leaves out the first byte.
constexpr size_t bodyBytes(Level level, size_t count) {
  return symbolsOf(level) + bitmapsOf(level) * bitmapBytes(count);
}

}  // namespace weft::pack
