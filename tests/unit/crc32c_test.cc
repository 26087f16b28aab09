// crc32c [KERNEL...]: checks every kernel that runs here, and fails unless the named ones are among them.
// It does without Catch2, so that it also builds for another architecture.
#include "base/crc32c.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <random>
#include <vector>

#include "base/crc32c_kernel.h"
#include "unit/require.h"

namespace weft::base {
namespace {

using test::require;

uint32_t nextBitByBit(uint32_t crc, std::byte byte) {
  crc ^= std::to_integer<uint32_t>(byte);
  for (int bit = 0; bit < 8; ++bit) crc = (crc & 1) != 0 ? crc >> 1 ^ 0x82f63b78 : crc >> 1;
  return crc;
}

std::vector<std::byte> randomBytes(size_t count) {
  std::minstd_rand random(static_cast<unsigned>(count));
  std::vector<std::byte> bytes(count);
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(random() >> 8);
  return bytes;
}

// The usual check value, and the examples of RFC 3720, B.4.
template <class Checksum>
void givesTheKnownValues(Checksum checksum) {
  const auto ofRamp = [&](int first, int step) {
    std::array<std::byte, 32> bytes{};
    for (int at = 0; std::byte & byte : bytes) byte = static_cast<std::byte>(first + step * at++);
    return checksum(bytes);
  };
  require(checksum({}) == 0, "the checksum of nothing is 0");
  require(checksum(std::as_bytes(std::span("123456789", 9))) == 0xe3069283, "the check value is right");
  require(ofRamp(0, 0) == 0x8a9136aa && ofRamp(0xff, 0) == 0x62a8ab43, "equal bytes give RFC 3720's values");
  require(ofRamp(0, 1) == 0x46dd794e && ofRamp(31, -1) == 0x113fdb5c, "counting bytes give RFC 3720's values");
}

void isRightAtEveryLengthAndAlignment(const CrcKernel& kernel) {
  constexpr size_t kLongest = 1100;  // several rounds of the widest kernel, with every remainder
  const std::vector<std::byte> bytes = randomBytes(kLongest + 64);
  for (uint32_t offset = 0; offset < 64; ++offset) {
    const uint32_t start = offset * 0x9e3779b9;
    uint32_t expected = start;
    for (size_t length = 0; length <= kLongest; expected = nextBitByBit(expected, bytes[offset + length++])) {
      // A copy that ends with the input, so that AddressSanitizer sees a read beyond it.
      const std::vector<std::byte> exact(bytes.data(), bytes.data() + offset + length);
      require(kernel.update(start, exact.data() + offset, length) == expected, "a kernel follows the definition");
    }
  }
}

void isRightForALargeInput(const CrcKernel& kernel) {
  const std::vector<std::byte> bytes = randomBytes((size_t{1} << 20) + 77);
  uint32_t expected = 1;
  for (const std::byte byte : bytes) expected = nextBitByBit(expected, byte);
  require(kernel.update(1, bytes.data(), bytes.size()) == expected, "a kernel follows the definition at length");
}

void goesOnFromASeed() {
  const std::vector<std::byte> bytes = randomBytes(1000);
  const std::span<const std::byte> all(bytes);
  for (size_t cut = 0; cut <= all.size(); ++cut) {
    require(crc32c(all.subspan(cut), crc32c(all.first(cut))) == crc32c(all), "two parts give the whole's checksum");
  }
}

}  // namespace
}  // namespace weft::base

int main(int argc, char** argv) {
  using namespace weft::base;
  std::vector<std::string_view> missing(argv + 1, argv + argc);
  for (const CrcKernel* kernel : allCrcKernels()) {
    std::printf("%s: %s\n", kernel->name.data(), kernel->runsHere() ? "checking" : "not on this CPU");
    if (!kernel->runsHere()) continue;
    givesTheKnownValues([&](std::span<const std::byte> it) { return ~kernel->update(~0U, it.data(), it.size()); });
    isRightAtEveryLengthAndAlignment(*kernel);
    isRightForALargeInput(*kernel);
    std::erase(missing, kernel->name);
  }
  require(missing.empty(), "the named kernels run here");
  givesTheKnownValues([](std::span<const std::byte> bytes) { return crc32c(bytes); });
  goesOnFromASeed();
}
