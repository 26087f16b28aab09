#include <array>
#include <string>
#include <vector>

#include "base/codec.h"
#include "unit/property.h"

namespace weft::base {
namespace {

using test::checkProperty;
using test::draw;

struct Sample {
  uint8_t small = 0;
  uint64_t large = 0;
  bool flag = false;
  std::string text;
  StaticVector<int32_t, 3> numbers;

  static void fields(auto& self, auto& io) { io(self.small, self.large, self.flag, self.text, self.numbers); }
};

Sample drawSample() {
  Sample sample{
      *rc::gen::arbitrary<uint8_t>(), test::drawBits(), draw(0, 1) == 1, *rc::gen::arbitrary<std::string>(), {}};
  for (size_t count = draw(0, 3); count > 0; --count) sample.numbers.push(static_cast<int32_t>(test::drawBits()));
  return sample;
}

std::vector<std::byte> encode(const Sample& sample) {
  std::vector<std::byte> bytes(1024);
  Writer writer(bytes);
  writer(sample);
  bytes.resize(bytes.size() - writer.rest().size());
  return bytes;
}

TEST_CASE("what is written is read back, to the last byte") {
  checkProperty([] {
    const Sample sample = drawSample();
    const std::vector<std::byte> bytes = encode(sample);
    Reader reader(bytes);
    const Sample copy = reader.read<Sample>().value();
    RC_ASSERT(reader.rest().empty());
    RC_ASSERT(copy.small == sample.small && copy.large == sample.large && copy.flag == sample.flag);
    RC_ASSERT(copy.text == sample.text);
    RC_ASSERT(std::equal(copy.numbers.begin(), copy.numbers.end(), sample.numbers.begin(), sample.numbers.end()));
  });
}

TEST_CASE("too few bytes fail both the reader and the writer") {
  checkProperty([] {
    const Sample sample = drawSample();
    const std::vector<std::byte> whole = encode(sample);
    std::vector<std::byte> part(whole.begin(), whole.begin() + static_cast<ptrdiff_t>(draw(0, whole.size() - 1)));
    RC_ASSERT(!Reader(part).read<Sample>().has_value());
    Writer writer(part);
    writer(sample);
    RC_ASSERT(!writer.ok());
  });
}

TEST_CASE("a message goes into its space whole or not at all") {
  checkProperty([] {
    const Sample sample = drawSample();
    std::vector<std::byte> expected = encode(sample);
    RC_ASSERT(encodedBytes(sample) == expected.size());
    constexpr std::byte kUntouched{0xa5};
    std::vector<std::byte> space(draw(0, 2 * expected.size()), kUntouched);
    if (space.size() < expected.size()) expected.clear();
    RC_ASSERT(encodeInto(space, sample) == expected.size());
    expected.resize(space.size(), kUntouched);
    RC_ASSERT(space == expected);
  });
}

TEST_CASE("the encoding is little-endian and has no padding") {
  Sample sample{1, 0x0302, true, "a", {}};
  sample.numbers.push(-2);
  const std::array<uint8_t, 18> expected{1, 2, 3, 0, 0, 0, 0, 0, 0, 1, 1, 0, 'a', 1, 0xfe, 0xff, 0xff, 0xff};
  const std::span<const std::byte> bytes = std::as_bytes(std::span(expected));
  CHECK(encode(sample) == std::vector(bytes.begin(), bytes.end()));
}

TEST_CASE("a flag or a count out of range is malformed") {
  const std::array<std::byte, 32> bytes{std::byte{4}};
  CHECK_FALSE(Reader(bytes).read<bool>().has_value());
  CHECK_FALSE(Reader(bytes).read<StaticVector<int32_t, 3>>().has_value());
  CHECK(Reader(bytes).read<StaticVector<int32_t, 4>>().has_value());
}

}  // namespace
}  // namespace weft::base
