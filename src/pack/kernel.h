// The implementations of packing, one for each set of instructions. All give the same bytes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace weft::pack {

// A block is a whole number of groups, and at most kBlockBytes. The packed form here is its four planes.
struct Kernel {
  std::string_view name;
  bool (*runsHere)();
  bool (*looksPackable)(std::span<const uint8_t> block);
  // Zero if it does not fit.
  size_t (*packBlock)(std::span<const uint8_t> block, std::span<uint8_t> space);
  // The two may overlap.
  bool (*unpackBlock)(std::span<const uint8_t> packed, std::span<uint8_t> block);
};

extern const Kernel kScalarKernel;
extern const Kernel kAvx2Kernel;
extern const Kernel kAvx512Kernel;
extern const Kernel kNeonKernel;

// The kernels of this architecture, fastest first. The last is the scalar one.
std::span<const Kernel* const> allKernels();

size_t packWith(const Kernel& kernel, std::span<const std::byte> source, std::span<std::byte> space);
[[nodiscard]] bool unpackWith(const Kernel& kernel, std::span<std::byte> buffer, size_t packedBytes);

}  // namespace weft::pack
