// Any bytes as the packed form of floats, and as floats to pack, with every kernel that runs here.
#include <optional>

#include "fuzz/target.h"
#include "pack/format.h"
#include "pack/kernel.h"
#include "pack/pack.h"

namespace weft::fuzz {
namespace {

using Buffer = std::vector<std::byte>;

// Nothing if it is refused, which all kernels must agree on, as on the result.
std::optional<Buffer> unpackWithAll(Bytes packed, size_t bytes) {
  const auto unpack = [&](const pack::Kernel& kernel) {
    Buffer buffer(bytes);
    std::ranges::copy(packed.first(std::min(packed.size(), bytes)), buffer.begin());
    return pack::unpackWith(kernel, buffer, packed.size()) ? std::optional(buffer) : std::nullopt;
  };
  std::optional<Buffer> expected = unpack(pack::kScalarKernel);
  for (const pack::Kernel* kernel : pack::allKernels()) {
    if (kernel != &pack::kScalarKernel && kernel->runsHere()) require(unpack(*kernel) == expected, "kernels disagree");
  }
  return expected;
}

// A mutation would seldom keep the size at the end of a block right, and so never get past it.
void unpackAsOneBlock(Bytes planes, size_t groups) {
  Buffer packed(pack::kHeaderBytes + planes.size() + sizeof(pack::BlockSize));
  std::ranges::copy(planes, &packed[pack::kHeaderBytes]);
  base::Writer(std::span(packed).last(sizeof(pack::BlockSize)))(static_cast<pack::BlockSize>(planes.size()));
  unpackWithAll(packed, groups * pack::kGroupBytes);
}

void packAndUnpack(Bytes source) {
  for (const pack::Kernel* kernel : pack::allKernels()) {
    Buffer packed(source.size());
    packed.resize(kernel->runsHere() ? pack::packWith(*kernel, source, packed) : 0);
    if (packed.empty()) continue;
    const std::optional<Buffer> unpacked = unpackWithAll(packed, source.size());
    require(unpacked && std::ranges::equal(*unpacked, source), "bytes do not survive being packed");
  }
}

}  // namespace

// The first two bytes choose the size of the unpacked form.
void testOneInput(Bytes input) {
  base::Reader reader(input);
  const size_t size = reader.read<uint16_t>().value_or(0);
  unpackWithAll(reader.rest(), size);
  unpackAsOneBlock(reader.rest(), size % (pack::kBlockBytes / pack::kGroupBytes) + 1);
  packAndUnpack(reader.rest());
}

}  // namespace weft::fuzz
