// A kernel, for vectors of any width up to 64 bytes.
//
// Include this inside a namespace that has a Vector of bytes, a Mask with a bit for each of them, and these:
//   equal(a, b)                  the Mask of the bytes that are equal
//   select(mask, chosen, other)  the bytes of `chosen` where the mask is set, and elsewhere those of `other`
//   compress(vector, mask, to)   stores the bytes where the mask is set next to each other; may write a whole vector
//   expand(mask, from)           the reverse, with any bytes where the mask is clear; may read a whole vector
// It includes only its own parts, and has no include guard.

#include "pack/vector_planes.h"
#include "pack/vector_sampling.h"

[[gnu::always_inline]] inline size_t countOf(uint64_t bits) { return static_cast<size_t>(__builtin_popcountll(bits)); }

// ---- Packing. Each level fills its bitmaps, and leaves what it passes on at the start of `bytes`.

template <Level Kind>
inline size_t takeSymbols(uint8_t* bytes, size_t count, std::array<uint8_t, 3> symbols, uint8_t* bitmaps) {
  const size_t mapBytes = bitmapBytes(count);
  std::memset(bytes + count, symbols[0], kRowBytes);  // which pads the bitmaps with zeros
  const Vector first = Vector{} + symbols[0];
  const Vector second = Vector{} + symbols[1];
  const Vector third = Vector{} + symbols[2];
  uint8_t* passed = bytes;
  for (size_t at = 0; at < mapBytes; at += sizeof(Mask)) {
    const auto vector = load<Vector>(bytes + 8 * at);
    auto others = static_cast<Mask>(~equal(vector, first));
    if constexpr (Kind == Level::ThreeSymbols) {
      const auto low = static_cast<Mask>(others & ~equal(vector, third));
      const auto high = static_cast<Mask>(others & ~equal(vector, second));
      store(bitmaps + at, low);
      store(bitmaps + mapBytes + at, high);
      others = low & high;
    } else {
      store(bitmaps + at, others);
    }
    compress(vector, others, passed);
    passed += countOf(others);
  }
  return static_cast<size_t>(passed - bytes);
}

// `count` is a whole number of rows.
inline void takeLowBits(uint8_t* bytes, size_t count, uint8_t* bitmaps) {
  for (size_t at = 0; at < count; at += sizeof(Vector)) {
    const auto vector = load<Vector>(bytes + at);
#pragma GCC unroll 4
    for (size_t bit = 0; bit < kLowBits; ++bit) {
      const Vector value = Vector{} + static_cast<uint8_t>(1U << bit);
      store(bitmaps + (bit * count + at) / 8, equal(vector & value, value));
    }
    store(bytes + at, vector & kWithoutLowBits);
  }
}

// Returns the end of what it wrote, or null if that would be past `limit`.
inline uint8_t* packPlane(uint8_t* bytes, size_t count, bool mayBeFp16, uint8_t* out, const uint8_t* limit) {
  for (size_t levels = 0;; ++levels) {
    const auto [level, symbols] = levels < kMaxLevels ? chooseLevel(bytes, count, mayBeFp16 && levels == 0) : Choice{};
    const size_t body = level == Level::Plain ? count : bodyBytes(level, count);
    if (static_cast<size_t>(limit - out) <= body) return nullptr;
    *out++ = static_cast<uint8_t>(level);
    if (level == Level::Plain) return std::copy_n(bytes, count, out);

    uint8_t* const bitmaps = std::copy_n(symbols.begin(), symbolsOf(level), out);
    if (level == Level::LowBits) {
      takeLowBits(bytes, count, bitmaps);
    } else if (level == Level::ThreeSymbols) {
      count = takeSymbols<Level::ThreeSymbols>(bytes, count, symbols, bitmaps);
    } else {
      count = takeSymbols<Level::OneSymbol>(bytes, count, symbols, bitmaps);
      if (count == 0) {
        out[-1] = static_cast<uint8_t>(Level::Constant);
        return bitmaps;
      }
    }
    out += body;
  }
}

inline bool looksPackable(std::span<const uint8_t> block) {
  constexpr size_t kGroups = kSampleBytes / kRowBytes;
  const size_t groups = block.size() / kGroupBytes;
  Planes planes;
  for (size_t group = 0; group < kGroups; ++group) {
    splitGroup(&block[group * groups / kGroups * kGroupBytes], planes, group * kRowBytes);
  }
  for (size_t plane = kPlanes; plane-- > 0;) {
    if (chooseLevel(planes[plane], kSampleBytes, plane % 2 == 1).level != Level::Plain) return true;
  }
  return false;
}

inline size_t packBlock(std::span<const uint8_t> block, std::span<uint8_t> space) {
  constexpr size_t kPrefetchBytes = 2048;
  const size_t count = block.size() / kPlanes;
  Planes planes;
  for (size_t at = 0; at < count; at += kRowBytes) {
    const uint8_t* const group = &block[kPlanes * at];
    // The CPU's own prefetcher stops at each page, and a GPU has often written these bytes.
#pragma GCC unroll 4
    for (size_t row = 0; row < kGroupBytes; row += kRowBytes) __builtin_prefetch(group + kPrefetchBytes + row);
    splitGroup(group, planes, at);
  }
  uint8_t* out = space.data();
  for (size_t plane = 0; plane < kPlanes; ++plane) {
    out = packPlane(planes[plane], count, plane % 2 == 1, out, space.data() + space.size());
    if (out == nullptr) return 0;
  }
  return static_cast<size_t>(out - space.data());
}

// ---- Unpacking. The bytes of every level end where the plane does, so each overwrites only those that it has read.

struct PackedLevel {
  Level level;
  size_t count;
  const uint8_t* body;
};

// More than it has, if its bitmaps are not padded as they must be.
inline size_t countPassedOn(const PackedLevel& packed) {
  if (packed.level == Level::LowBits) return packed.count;
  const size_t mapBytes = bitmapBytes(packed.count);
  const uint8_t* const low = packed.body + symbolsOf(packed.level);
  const uint8_t* const high = packed.level == Level::ThreeSymbols ? low + mapBytes : low;
  size_t count = 0;
  uint64_t passed = 0;
  for (size_t at = 0; at < mapBytes; at += 8) {
    passed = load<uint64_t>(low + at) & load<uint64_t>(high + at);
    count += countOf(passed);
  }
  return packed.count % 64 != 0 && passed >> packed.count % 64 != 0 ? SIZE_MAX : count;
}

template <Level Kind>
inline void restoreSymbols(PackedLevel packed, const uint8_t* passed, uint8_t* bytes) {
  constexpr size_t kSymbols = symbolsOf(Kind);
  const size_t mapBytes = bitmapBytes(packed.count);
  const Vector first = Vector{} + packed.body[0];
  const Vector second = Vector{} + packed.body[1 % kSymbols];
  const Vector third = Vector{} + packed.body[2 % kSymbols];
  for (size_t at = 0; at < mapBytes; at += sizeof(Mask)) {
    auto others = load<Mask>(packed.body + kSymbols + at);
    if constexpr (Kind == Level::ThreeSymbols) {
      const Mask low = others;
      const auto high = load<Mask>(packed.body + kSymbols + mapBytes + at);
      others = low & high;
      store(bytes + 8 * at, select(high, select(low, expand(others, passed), third), select(low, second, first)));
    } else {
      store(bytes + 8 * at, select(others, expand(others, passed), first));
    }
    passed += countOf(others);
  }
}

inline void restoreLowBits(PackedLevel packed, uint8_t* bytes) {
  const size_t mapBytes = bitmapBytes(packed.count);
  for (size_t at = 0; at < mapBytes; at += sizeof(Mask)) {
    auto vector = load<Vector>(bytes + 8 * at);
#pragma GCC unroll 4
    for (size_t bit = 0; bit < kLowBits; ++bit) {
      vector = select(load<Mask>(packed.body + bit * mapBytes + at), vector | static_cast<uint8_t>(1U << bit), vector);
    }
    store(bytes + 8 * at, vector);
  }
}

// Returns the end of what it read, or null if that is malformed or would be past `limit`.
inline const uint8_t* unpackPlane(const uint8_t* in, const uint8_t* limit, uint8_t* bytes, size_t count) {
  uint8_t* const end = bytes + count;
  std::array<PackedLevel, kMaxLevels> levels;
  size_t depth = 0;
  Level level{};
  for (;; ++depth) {
    if (in == limit) return nullptr;
    level = static_cast<Level>(*in++);
    if (level <= Level::Constant) break;
    if (level > Level::LowBits || depth == kMaxLevels) return nullptr;
    const size_t body = bodyBytes(level, count);
    if (static_cast<size_t>(limit - in) < body) return nullptr;
    levels[depth] = {level, count, in};
    in += body;
    count = countPassedOn(levels[depth]);
    if (count > levels[depth].count) return nullptr;
  }

  const size_t lastBytes = level == Level::Plain ? count : 1;
  if (static_cast<size_t>(limit - in) < lastBytes) return nullptr;
  level == Level::Plain ? std::memcpy(end - count, in, count) : std::memset(end - count, *in, count);
  while (depth-- > 0) {
    const PackedLevel& packed = levels[depth];
    if (packed.level == Level::LowBits) {
      restoreLowBits(packed, end - packed.count);
    } else if (packed.level == Level::ThreeSymbols) {
      restoreSymbols<Level::ThreeSymbols>(packed, end - count, end - packed.count);
    } else {
      restoreSymbols<Level::OneSymbol>(packed, end - count, end - packed.count);
    }
    count = packed.count;
  }
  return in + lastBytes;
}

inline bool unpackBlock(std::span<const uint8_t> packed, std::span<uint8_t> block) {
  const size_t count = block.size() / kPlanes;
  const uint8_t* in = packed.data();
  const uint8_t* const limit = in + packed.size();
  Planes planes;
  for (size_t plane = 0; plane < kPlanes; ++plane) {
    in = unpackPlane(in, limit, planes[plane], count);
    if (in == nullptr) return false;
  }
  for (size_t at = 0; at < count; at += kRowBytes) joinGroup(planes, at, &block[kPlanes * at]);
  return in == limit;
}
