// CRC-32C by carry-less multiplication. A vector of the input is folded onto a later one: multiplied by the power of x
// that lies between them, and added to it, which leaves the CRC as it was.
//
// The multiplier and the CRC instruction are separate units, so each gets a part of the input. A *stride* is
// kSerialBytes for the instruction, and then one vector. The CRC of the first part is added to the start of that
// vector, which also leaves the CRC as it was. So memory is read in order, and no partial CRCs have to be combined.
//
// Include this inside a namespace that has crc32c_serial.h, kSerialBytes, a Vector of 64-bit lanes, and
// `multiplyPairs(a, b)`, which gives a.low * b.low + a.high * b.high for each 128 bits. It includes nothing, and has no
// include guard.

inline constexpr size_t kStrideBytes = kSerialBytes + sizeof(Vector);
inline constexpr size_t kRoundBytes = 4 * kStrideBytes;  // four independent sums cover the latency of a multiplication
inline constexpr size_t kPrefetchBytes = 3072;

// Moves `sum` on by that many bytes. The two halves of 128 bits are 64 bits apart, and a product of bit-reversed
// numbers in this layout gains a factor of x^33.
template <size_t Bytes>
[[gnu::always_inline]] inline Vector foldBy(Vector sum) {
  constexpr uint32_t kOne = 0x80000000;
  constexpr uint32_t kForLow = timesPowerOfX(kOne, 8 * Bytes + 64 - 33);
  constexpr uint32_t kForHigh = timesPowerOfX(kOne, 8 * Bytes - 33);
  Vector factors{};
#pragma GCC unroll 8
  for (size_t lane = 0; lane < sizeof(Vector) / 8; ++lane) factors[lane] = lane % 2 == 0 ? kForLow : kForHigh;
  return multiplyPairs(sum, factors);
}

[[gnu::always_inline]] inline Vector loadStride(const std::byte* data, uint32_t crc = 0) {
  Vector vector;
  std::memcpy(&vector, data + kSerialBytes, sizeof vector);
  return vector ^ Vector { stepOver<kSerialBytes>(crc, data) };
}

// Needs at least a round and a vector.
[[gnu::noinline]] inline uint32_t updateByFolding(uint32_t crc, const std::byte* data, size_t bytes) {
  const std::byte* const end = data + bytes;
  const size_t unaligned = -reinterpret_cast<uintptr_t>(data) % sizeof(Vector);
  crc = updateSerially(crc, data, unaligned);
  data += unaligned;

  Vector first = loadStride(data, crc);
  Vector second = loadStride(data + kStrideBytes);
  Vector third = loadStride(data + 2 * kStrideBytes);
  Vector fourth = loadStride(data + 3 * kStrideBytes);
  for (data += kRoundBytes; static_cast<size_t>(end - data) >= kRoundBytes; data += kRoundBytes) {
    // The CPU's own prefetcher stops at each page, and a GPU or another core has often written these bytes.
#pragma GCC unroll 8
    for (size_t line = 0; line < kRoundBytes; line += 64) __builtin_prefetch(data + kPrefetchBytes + line);
    first = foldBy<kRoundBytes>(first) ^ loadStride(data);
    second = foldBy<kRoundBytes>(second) ^ loadStride(data + kStrideBytes);
    third = foldBy<kRoundBytes>(third) ^ loadStride(data + 2 * kStrideBytes);
    fourth = foldBy<kRoundBytes>(fourth) ^ loadStride(data + 3 * kStrideBytes);
  }
  Vector sum =
      foldBy<3 * kStrideBytes>(first) ^ foldBy<2 * kStrideBytes>(second) ^ foldBy<kStrideBytes>(third) ^ fourth;
  for (; static_cast<size_t>(end - data) >= kStrideBytes; data += kStrideBytes) {
    sum = foldBy<kStrideBytes>(sum) ^ loadStride(data);
  }
  crc = static_cast<uint32_t>(stepOver<sizeof sum>(0, reinterpret_cast<const std::byte*>(&sum)));
  return updateSerially(crc, data, static_cast<size_t>(end - data));
}

inline uint32_t update(uint32_t crc, const std::byte* data, size_t bytes) {
  constexpr size_t kFewestToFold = 320;
  static_assert(kFewestToFold >= kRoundBytes + sizeof(Vector));
  return bytes < kFewestToFold ? updateSerially(crc, data, bytes) : updateByFolding(crc, data, bytes);
}
