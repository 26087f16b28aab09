// Chooses a level from a sample of its bytes. A part of vector_kernel.h.

inline constexpr size_t kSampleBytes = 4 * kRowBytes;
inline constexpr uint8_t kWithoutLowBits = 0xff >> kLowBits << kLowBits;

using Sample = std::array<uint8_t, kSampleBytes>;

struct Choice {
  Level level = Level::Plain;
  std::array<uint8_t, 3> symbols{};  // the commonest first
};

// Each row of the sample is spread over all the bytes, of which there are at least eight.
inline Sample sampleOf(const uint8_t* bytes, size_t count) {
  constexpr size_t kPieces = kSampleBytes / 8;
  const size_t stride = (count - 8) / (kPieces - 1);
  Sample sample;
#pragma GCC unroll 32
  for (size_t piece = 0; piece < kPieces; ++piece) {
    store(&sample[8 * piece], load<uint64_t>(bytes + (piece % 8 * 4 + piece / 8) * stride));
  }
  return sample;
}

[[gnu::always_inline]] inline uint64_t equalInRow(const uint8_t* row, Vector symbol) {
  uint64_t bits = 0;
#pragma GCC unroll 8
  for (size_t at = 0; at < kRowBytes; at += sizeof(Vector))
    bits |= uint64_t{equal(load<Vector>(row + at), symbol)} << at;
  return bits;
}

// Counts the first few different bytes that it meets, which nearly always include the common ones.
inline Choice chooseSymbols(const Sample& sample) {
  constexpr size_t kMostCandidates = 12;
  // Each is a count, and below it the byte.
  size_t first = 0;
  size_t second = 0;
  size_t third = 0;
  size_t uncounted = kSampleBytes;
  uint64_t unseen = UINT64_MAX;
  for (size_t tried = 0; tried < kMostCandidates && unseen != 0 && uncounted > third >> 8; ++tried) {
    const uint8_t symbol = sample[static_cast<size_t>(__builtin_ctzll(unseen))];
    size_t count = 0;
#pragma GCC unroll 4
    for (size_t row = 0; row < kSampleBytes; row += kRowBytes) {
      const uint64_t found = equalInRow(&sample[row], Vector{} + symbol);
      if (row == 0) unseen &= ~found;
      count += static_cast<size_t>(__builtin_popcountll(found));
    }
    uncounted -= count;
    const size_t entry = count << 8 | symbol;
    third = std::max(third, std::min(second, entry));
    second = std::max(second, std::min(first, entry));
    first = std::max(first, entry);
  }

  // A bit for each byte pays once it spares an eighth of them. The thresholds allow for the sample's error.
  const size_t ofFirst = first >> 8;
  const size_t ofOthers = (second >> 8) + (third >> 8);
  Choice choice{
      Level::Plain,
      {static_cast<uint8_t>(first), static_cast<uint8_t>(second), static_cast<uint8_t>(third != 0 ? third : first)}};
  if (ofFirst > kSampleBytes / 6) choice.level = Level::OneSymbol;
  if (ofFirst < kSampleBytes * 3 / 5 && ofOthers >= kSampleBytes / 8 && ofFirst + ofOthers > kSampleBytes * 3 / 10) {
    choice.level = Level::ThreeSymbols;
  }
  return choice;
}

// For the first level of a plane that may hold the exponents of fp16, which leave room for three bits of mantissa.
inline Choice chooseForHighBytes(Sample sample) {
  const Choice choice = chooseSymbols(sample);
  if (choice.level != Level::Plain) return choice;
  for (size_t at = 0; at < kSampleBytes; at += sizeof(Vector))
    store(&sample[at], load<Vector>(&sample[at]) & kWithoutLowBits);
  return {chooseSymbols(sample).level != Level::Plain ? Level::LowBits : Level::Plain};
}

inline Choice chooseLevel(const uint8_t* bytes, size_t count, bool mayBeFp16) {
  constexpr size_t kFewestWorthALevel = 64;
  if (count < kFewestWorthALevel) return {};
  return mayBeFp16 ? chooseForHighBytes(sampleOf(bytes, count)) : chooseSymbols(sampleOf(bytes, count));
}
