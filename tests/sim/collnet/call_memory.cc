#include "sim/collnet/call_memory.h"

#include <sanitizer/asan_interface.h>

#include <algorithm>
#include <cstring>

namespace weft::sim {
namespace {

constexpr std::byte kUnused{0xa5};
constexpr size_t kGuardBytes = 13;  // which also leaves the elements unaligned

}  // namespace

CallMemory::CallMemory(World& world, Host& host, const GroupPlan& plan, size_t number)
    : world_(world),
      host_(host),
      collective_(plan.calls[number].collective),
      number_(number),
      ranks_(static_cast<uint32_t>(plan.ranks.size())) {
  const CallPlan& call = plan.calls[number];
  const uint32_t rank = plan.ranks[host.index()].rank;
  const std::optional<int> gpu = plan.ranks[host.index()].gpu;
  const auto& [kind, type, reduction, bytesPerRank, windowOffset, windowBytes] = collective_;
  const Side whole{.at = kGuardBytes, .bytes = windowBytes, .inParts = kind != CollectiveKind::AllReduce};
  Side own{.bytes = windowBytes};
  if (kind != CollectiveKind::AllReduce) {
    const auto inWindow = [&](uint64_t position) {
      return std::clamp(position, collective_.windowOffset, collective_.windowOffset + collective_.windowBytes) -
             collective_.windowOffset;
    };
    own.offset = inWindow(rank * bytesPerRank);
    own.bytes = inWindow((rank + 1) * bytesPerRank) - own.offset;
  }
  own.at = call.inPlace ? whole.at + own.offset : 2 * kGuardBytes + windowBytes;
  input_ = kind == CollectiveKind::AllGather ? own : whole;
  output_ = kind == CollectiveKind::AllGather ? whole : own;

  bytes_.assign(3 * kGuardBytes + windowBytes + own.bytes, kUnused);
  std::copy_n(contribution(rank).data() + input_.offset, input_.bytes, &bytes_[input_.at]);
  expected_ = bytes_;
  if (gpu && call.inputOnGpu) placeOnGpu(input_, *gpu, contribution(rank), false);
  if (gpu && call.outputOnGpu) {
    placeOnGpu(output_, *gpu, result(), true);
  } else {
    std::copy_n(result().data() + output_.offset, output_.bytes, &expected_[output_.at]);
  }
}

// The block has a spare byte, so that even an empty side can be registered.
void CallMemory::placeOnGpu(Side& side, int gpu, std::span<const std::byte> window, bool receives) {
  const std::span<const std::byte> content = window.subspan(side.offset, side.bytes);
  side.gpuContent.assign(content.begin(), content.end());
  side.gpuBlock = &host_.arena().allocate(side.bytes + 1, number_, 0, receives);
  side.gpuBlock->message = side.gpuContent;
  side.gpuBlock->gpu = gpu;
  host_.arena().post(*side.gpuBlock);
}

Memory CallMemory::gpuRegion(const Side& side) const {
  const Block* block = side.gpuBlock;
  if (block == nullptr) return {};
  return {host_.gpus().addressOf(block->bytes.data(), block->gpu), block->bytes.size(), MemoryKind::Gpu};
}

std::array<Memory, 3> CallMemory::regions() {
  return {Memory{.data = bytes_.data(), .bytes = bytes_.size()}, gpuRegion(input_), gpuRegion(output_)};
}

CallMemory::~CallMemory() { ASAN_UNPOISON_MEMORY_REGION(bytes_.data(), bytes_.size()); }

std::vector<Extent> CallMemory::extents(const Side& side, Registration* registration) {
  if (side.gpuBlock != nullptr) return {{gpuRegion(side).data, side.bytes, registration}};
  std::vector<Extent> parts;
  size_t done = 0;
  for (size_t left = side.inParts ? world_.random().oneOf<size_t>({1, 1, 2, 3}) : 1; left > 0; --left) {
    const size_t bytes = left == 1 ? side.bytes - done : world_.random().between(0, side.bytes - done);
    parts.push_back({&bytes_[side.at + done], bytes, registration});
    done += bytes;
  }
  return parts;
}

// Floats of many magnitudes, whose sum depends on the order.
std::vector<std::byte> CallMemory::contribution(uint32_t rank) const {
  Random random(number_ * 64 + rank);
  std::vector<uint32_t> words(collective_.windowBytes / 4 + 1);
  for (uint32_t& word : words) word = (static_cast<uint32_t>(random.next()) & 0x87ff'ffff) | 0x4000'0000;
  const auto bytes = std::as_bytes(std::span(words)).first(collective_.windowBytes);
  return {bytes.begin(), bytes.end()};
}

std::vector<std::byte> CallMemory::result() const {
  std::vector<std::byte> total = contribution(0);
  for (uint32_t rank = 1; rank < ranks_; ++rank) {
    const std::vector<std::byte> more = contribution(rank);
    if (collective_.kind == CollectiveKind::AllGather) {
      const uint64_t start =
          std::max(rank * collective_.bytesPerRank, collective_.windowOffset) - collective_.windowOffset;
      if (start < total.size()) std::copy_n(&more[start], total.size() - start, &total[start]);
      continue;
    }
    for (size_t at = 0; at < total.size(); at += sizeof(float)) {
      float sum = 0;
      float term = 0;
      std::memcpy(&sum, &total[at], sizeof sum);
      std::memcpy(&term, &more[at], sizeof term);
      sum += term;
      std::memcpy(&total[at], &sum, sizeof sum);
    }
  }
  return total;
}

void CallMemory::checkResult() {
  world_.check(bytes_ == expected_, "call {} ended with wrong bytes", number_);
  if (output_.gpuBlock == nullptr) return;
  host_.arena().checkReceived(*output_.gpuBlock);
  host_.gpus().checkVisible(*output_.gpuBlock);
}

void CallMemory::retire() {
  for (Block* block : {input_.gpuBlock, output_.gpuBlock}) {
    if (block != nullptr) host_.arena().retire(*block, Block::State::Released);
  }
  std::fill(bytes_.begin(), bytes_.end(), kUnused);
  expected_ = bytes_;
  ASAN_POISON_MEMORY_REGION(bytes_.data(), bytes_.size());
}

void CallMemory::checkUntouched() {
  ASAN_UNPOISON_MEMORY_REGION(bytes_.data(), bytes_.size());
  world_.check(bytes_ == expected_, "late write: into the memory of call {} after it ended", number_);
}

}  // namespace weft::sim
