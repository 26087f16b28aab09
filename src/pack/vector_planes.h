// Between a block and its planes. A part of vector_kernel.h.

using Halves [[gnu::vector_size(sizeof(Vector))]] = uint16_t;
using Words [[gnu::vector_size(sizeof(Vector))]] = uint32_t;

inline constexpr size_t kPlaneBytes = kBlockBytes / kPlanes;

// Whole vectors are read and written past a plane's end. The gap also keeps the planes in different cache sets.
struct alignas(kRowBytes) Planes {
  static constexpr size_t kStride = kPlaneBytes + 5 * kRowBytes;

  uint8_t* operator[](size_t plane) { return &bytes[plane * kStride]; }

  // The spare plane is there to be read, in case a bitmap gains bits after they were counted.
  std::array<uint8_t, (kPlanes + 1) * kStride> bytes;
};

template <class T>
[[gnu::always_inline]] inline T load(const uint8_t* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
[[gnu::always_inline]] inline void store(uint8_t* to, T value) {
  std::memcpy(to, &value, sizeof value);
}

// In each element, exchanges the high half of the first with the low half of the second.
template <class Elements>
[[gnu::always_inline]] inline void exchangeHalves(Halves& first, Halves& second) {
  const auto a = reinterpret_cast<Elements>(first);
  const auto b = reinterpret_cast<Elements>(second);
  constexpr int kHalf = 4 * sizeof a[0];
  const Elements low = ~Elements{} >> kHalf;
  first = reinterpret_cast<Halves>((a & low) | b << kHalf);
  second = reinterpret_cast<Halves>(a >> kHalf | (b & ~low));
}

// Of the 4 by 4 bytes in the same word of each vector.
[[gnu::always_inline]] inline void transpose(Halves& a, Halves& b, Halves& c, Halves& d) {
  exchangeHalves<Halves>(a, b);
  exchangeHalves<Halves>(c, d);
  exchangeHalves<Words>(a, c);
  exchangeHalves<Words>(b, d);
}

template <int Bits>
[[gnu::always_inline]] inline Halves rotateLeft(Halves halves) {
  return halves << Bits | halves >> (16 - Bits);
}

[[gnu::always_inline]] inline void splitGroup(const uint8_t* group, Planes& planes, size_t offset) {
  for (size_t at = 0; at < kRowBytes; at += sizeof(Vector)) {
    Halves a = rotateLeft<1>(load<Halves>(group + at));
    Halves b = rotateLeft<1>(load<Halves>(group + kRowBytes + at));
    Halves c = rotateLeft<1>(load<Halves>(group + 2 * kRowBytes + at));
    Halves d = rotateLeft<1>(load<Halves>(group + 3 * kRowBytes + at));
    transpose(a, b, c, d);
    store(planes[0] + offset + at, a);
    store(planes[1] + offset + at, b);
    store(planes[2] + offset + at, c);
    store(planes[3] + offset + at, d);
  }
}

[[gnu::always_inline]] inline void joinGroup(Planes& planes, size_t offset, uint8_t* group) {
  for (size_t at = 0; at < kRowBytes; at += sizeof(Vector)) {
    auto a = load<Halves>(planes[0] + offset + at);
    auto b = load<Halves>(planes[1] + offset + at);
    auto c = load<Halves>(planes[2] + offset + at);
    auto d = load<Halves>(planes[3] + offset + at);
    transpose(a, b, c, d);
    store(group + at, rotateLeft<15>(a));
    store(group + kRowBytes + at, rotateLeft<15>(b));
    store(group + 2 * kRowBytes + at, rotateLeft<15>(c));
    store(group + 3 * kRowBytes + at, rotateLeft<15>(d));
  }
}
