// pack [KERNEL...]: checks every kernel that runs here, and fails unless the named ones are among them.
// It does without Catch2, so that it also builds for another architecture.
#include "pack/pack.h"

#include <algorithm>
#include <cstdio>
#include <random>
#include <vector>

#include "oracle/tensors.h"
#include "pack/format.h"
#include "pack/kernel.h"
#include "unit/require.h"

namespace weft::pack {
namespace {

using test::require;
using Bytes = std::vector<std::byte>;

// Reads the packed form as format.h describes it, a byte at a time. It shares no code with the kernels.
class ReferenceReader {
 public:
  explicit ReferenceReader(const Bytes& packed) : packed_(packed) {}

  Bytes read(size_t bytes) {
    Bytes source;
    while (bytes - source.size() >= kGroupBytes) {
      readBlock(std::min(kBlockBytes, (bytes - source.size()) / kGroupBytes * kGroupBytes), source);
    }
    while (source.size() < bytes) source.push_back(packed_.at(at_++));
    require(at_ == packed_.size(), "the packed form ends with the source's last bytes");
    return source;
  }

 private:
  using Numbers = std::vector<unsigned>;

  unsigned next() { return std::to_integer<unsigned>(packed_.at(at_++)); }

  void readBlock(size_t bytes, Bytes& source) {
    const size_t start = at_;
    std::array<Numbers, kPlanes> planes;
    for (Numbers& plane : planes) plane = readPlane(bytes / kPlanes);
    const size_t size = at_ - start;
    require(next() == size % 256 && next() == size / 256, "a block ends with its size");
    for (size_t half = 0; half < bytes / 2; ++half) {
      const size_t word = half / 2;
      const size_t index = word / 64 * 64 + word % 16 * 4 + word / 16 % 4;
      const unsigned rotated = planes[half % 2 * 2][index] | planes[half % 2 * 2 + 1][index] << 8;
      source.push_back(static_cast<std::byte>(rotated >> 1));
      source.push_back(static_cast<std::byte>(rotated >> 9 | rotated << 7));
    }
    require(at_ <= source.size(), "a block ends no later than in the source");
  }

  Numbers readBitmaps(size_t bitmaps, size_t count) {
    Numbers numbers(count);
    for (size_t bit = 0; bit < bitmaps; ++bit, at_ += bitmapBytes(count)) {
      for (size_t i = 0; i < count; ++i)
        numbers[i] |= (std::to_integer<unsigned>(packed_.at(at_ + i / 8)) >> i % 8 & 1) << bit;
    }
    return numbers;
  }

  Numbers readPlane(size_t count) {  // NOLINT(misc-no-recursion)
    const auto level = static_cast<Level>(next());
    Numbers plain(level == Level::Plain ? count : level == Level::Constant ? 1 : symbolsOf(level));
    for (unsigned& byte : plain) byte = next();
    if (level == Level::Constant) plain.assign(count, unsigned{plain[0]});
    if (level <= Level::Constant) return plain;

    Numbers codes = readBitmaps(bitmapsOf(level), count);
    const bool passesAll = level == Level::LowBits;
    const auto isPassed = [&](unsigned code) { return passesAll || code == plain.size(); };
    const Numbers passed = readPlane(static_cast<size_t>(std::ranges::count_if(codes, isPassed)));
    size_t taken = 0;
    for (unsigned& code : codes) code = isPassed(code) ? passed[taken++] | (passesAll ? code : 0) : plain[code];
    return codes;
  }

  const Bytes& packed_;
  size_t at_ = kHeaderBytes;
};

// Buffers here are no longer than they must be, so that AddressSanitizer sees any access beyond them.
Bytes packed(const Kernel& kernel, const Bytes& source, size_t room) {
  Bytes space(room);
  space.resize(packWith(kernel, source, space));
  return space;
}

// Empty if it is refused.
Bytes unpacked(const Kernel& kernel, const Bytes& form, size_t bytes) {
  Bytes buffer(bytes, std::byte{0xa5});
  std::ranges::copy(form, buffer.begin());
  return unpackWith(kernel, buffer, form.size()) ? buffer : Bytes();
}

// Returns the packed size.
size_t survives(const Bytes& source, std::span<const Kernel* const> kernels) {
  const Bytes form = packed(kScalarKernel, source, source.size());
  require(form.empty() || ReferenceReader(form).read(source.size()) == source, "the packed form follows the format");
  for (const Kernel* kernel : kernels) {
    require(packed(*kernel, source, source.size()) == form, "every kernel gives the same bytes");
    if (form.empty()) continue;
    require(unpacked(*kernel, form, source.size()) == source, "unpacking gives the source");
    require(packed(*kernel, source, form.size() - 1).empty(), "what does not fit is given up");
  }
  return form.size();
}

void reachesItsRatios(std::span<const Kernel* const> kernels) {
  for (const oracle::Tensor& tensor : oracle::kTensors) {
    const Bytes source = tensor.make(8 * kBlockBytes);
    const size_t size = survives(source, kernels);
    const double ratio = size == 0 ? 0 : static_cast<double>(source.size()) / static_cast<double>(size);
    std::printf("%-18s %.3f\n", tensor.name, ratio);
    require(tensor.leastRatio == 0 ? size == 0 : ratio >= tensor.leastRatio, "the ratio is as promised");
  }
}

void takesAnyLength(std::span<const Kernel* const> kernels) {
  for (const oracle::Tensor& tensor : oracle::kTensors) {
    for (const size_t bytes : {0U, 1U, 255U, 256U, 257U, 511U, 1280U, 4099U, 32767U, 32768U, 32769U, 33024U + 77}) {
      survives(tensor.make(bytes), kernels);
    }
  }
}

// NaNs, infinities, subnormals and both zeros are among them.
void keepsEveryBitPattern(std::span<const Kernel* const> kernels) {
  for (const oracle::Tensor& tensor : std::span(oracle::kTensors).first(2)) {
    Bytes source = tensor.make(size_t{10} << 16);
    for (size_t pattern = 0; pattern <= UINT16_MAX; ++pattern) std::memcpy(&source[pattern * 10], &pattern, 2);
    require(survives(source, kernels) != 0, "rare values do not stop packing");
  }
}

// Few different bytes, with any skew, lead to every kind and depth of level. Some stretches are noise.
Bytes drawBytes(std::mt19937_64& random) {
  Bytes source(random() % (random() % 8 == 0 ? 3 * kBlockBytes : 4096));
  std::array<uint16_t, 64> alphabet{};
  for (uint16_t& half : alphabet) half = static_cast<uint16_t>(random());
  const uint64_t skew = 1 + random() % 60;
  const uint64_t someBits = random();
  const uint64_t noisyBits = someBits % 2 == 0 ? 0 : someBits >> 1 & random();
  const size_t noiseFrom = random() % (4 * source.size() + 1);
  for (size_t at = 0; at + 2 <= source.size(); at += 2) {
    size_t letter = 0;
    while (letter + 1 < alphabet.size() && random() % 64 < skew) ++letter;
    const uint64_t half = alphabet[letter] ^ (random() & (at < noiseFrom ? noisyBits : UINT64_MAX));
    std::memcpy(&source[at], &half, 2);
  }
  return source;
}

void takesAnyBytes(std::span<const Kernel* const> kernels) {
  std::mt19937_64 random(1);
  size_t packedOnes = 0;
  size_t refusedOnes = 0;
  for (int round = 0; round < 300; ++round) {
    const Bytes source = drawBytes(random);
    if (survives(source, kernels) == 0) continue;
    ++packedOnes;
    Bytes damaged = packed(kScalarKernel, source, source.size());
    damaged[kHeaderBytes + random() % std::min<size_t>(damaged.size() - kHeaderBytes, 40)] ^= std::byte{1}
                                                                                              << random() % 8;
    const Bytes outcome = unpacked(kScalarKernel, damaged, source.size());
    refusedOnes += outcome.empty() ? 1U : 0U;
    for (const Kernel* kernel : kernels) {
      require(unpacked(*kernel, damaged, source.size()) == outcome, "the kernels agree on damaged input");
    }
  }
  require(packedOnes > 100 && refusedOnes > 10, "the drawn inputs reach packing, and the decoder's checks");
}

}  // namespace
}  // namespace weft::pack

int main(int argc, char** argv) {
  using namespace weft::pack;
  std::vector<const Kernel*> kernels;
  std::ranges::copy_if(allKernels(), std::back_inserter(kernels), [](const Kernel* it) { return it->runsHere(); });
  for (const Kernel* kernel : kernels) std::printf("checking %s\n", kernel->name.data());
  for (const char* name : std::span(argv + 1, argv + argc)) {
    require(std::ranges::count(kernels, name, &Kernel::name) == 1, "the named kernels run here");
  }
  reachesItsRatios(kernels);
  takesAnyLength(kernels);
  keepsEveryBitPattern(kernels);
  takesAnyBytes(kernels);
}
