#include "sim/arena.h"

#include <sanitizer/asan_interface.h>

#include <algorithm>
#include <cstring>
#include <vector>

namespace weft::sim {
namespace {

constexpr int kBlank = 0xa5;
constexpr size_t kContentShifts = 65'521;

bool equal(const std::byte* data, std::span<const std::byte> expected) {
  return expected.empty() || std::memcmp(data, expected.data(), expected.size()) == 0;
}

bool isBlank(std::span<const std::byte> bytes) {
  return bytes.empty() || (bytes[0] == std::byte{kBlank} && equal(bytes.data(), bytes.subspan(1)));
}

std::vector<uint64_t> makeNoise() {
  std::vector<uint64_t> noise((Arena::kMaxBlockBytes + kContentShifts) / sizeof(uint64_t) + 1);
  Random random(0);
  for (uint64_t& word : noise) word = random.next();
  return noise;
}

}  // namespace

Arena::Arena(World& world, size_t capacity)
    : world_(world), capacity_(capacity + kMaxGapBytes), memory_(new std::byte[capacity_]) {
  std::memset(memory_.get(), kBlank, capacity_);
}

Arena::~Arena() { ASAN_UNPOISON_MEMORY_REGION(memory_.get(), capacity_); }

std::span<const std::byte> Arena::contentOf(size_t name, size_t bytes) {
  static const std::vector<uint64_t> kNoise = makeNoise();
  return std::as_bytes(std::span(kNoise)).subspan(name * 257 % kContentShifts, bytes);
}

Block& Arena::allocate(size_t bytes, size_t name, size_t messageBytes, bool receives) {
  used_ += world_.random().between(kMaxGapBytes / 2, kMaxGapBytes);
  blocks_.push_back({{memory_.get() + used_, bytes}, contentOf(name, messageBytes), receives, name});
  used_ += bytes;
  return blocks_.back();
}

void Arena::post(Block& block) {
  if (block.state == Block::State::Posted) return;
  block.state = Block::State::Posted;
  if (!block.receives) std::copy(block.message.begin(), block.message.end(), block.bytes.begin());
}

void Arena::checkReceived(const Block& block) {
  if (!world_.check(block.message.size() <= block.bytes.size(), "oversize m{} was received", block.name)) return;
  world_.check(equal(block.bytes.data(), block.message), "m{} arrived with wrong bytes", block.name);
  world_.check(isBlank(block.bytes.subspan(block.message.size())), "m{} was written past its end", block.name);
}

void Arena::retire(Block& block, Block::State state) {
  if (block.state == Block::State::Posted) {
    std::memset(block.bytes.data(), kBlank, block.bytes.size());
    ASAN_POISON_MEMORY_REGION(block.bytes.data(), block.bytes.size());
  }
  block.state = state;
}

void Arena::checkUntouched() {
  ASAN_UNPOISON_MEMORY_REGION(memory_.get(), capacity_);
  if (isBlank({memory_.get(), capacity_})) return;
  for (const Block& block : blocks_) {
    world_.check(isBlank(block.bytes), "the buffer of m{} was written after its request ended", block.name);
  }
  world_.check(false, "memory between buffers was written");
}

void Arena::land(std::byte* target, std::span<const std::byte> bytes) {
  if (bytes.empty()) return;
  if (contains(target)) {
    const Block* block = blockAround(target, bytes.size());
    if (!world_.check(block != nullptr && block->receives, "bytes landed outside any receive buffer")) return;
    if (block->small) world_.mark(Mark::SmallMessageWritten);
    world_.check(!block->likeLl, "m{} was not copied in whole words", block->name);
    const auto offset = static_cast<size_t>(target - block->bytes.data());
    const bool right = offset + bytes.size() <= block->message.size() && equal(&block->message[offset], bytes);
    if (!world_.check(block->state == Block::State::Posted, "late write: into m{} after it ended", block->name) ||
        !world_.check(right, "wrong bytes landed in m{} at offset {}", block->name, offset)) {
      return;
    }
  }
  std::memcpy(target, bytes.data(), bytes.size());
}

void Arena::checkSource(std::span<const std::byte> source) {
  if (source.empty() || !contains(source.data())) return;
  const Block* block = blockAround(source.data(), source.size());
  world_.check(block != nullptr && !block->receives && block->state == Block::State::Posted,
               "a transfer was posted from memory that is not an open send");
}

const Block* Arena::blockAround(const std::byte* data, size_t bytes) const {
  const auto next = std::partition_point(blocks_.begin(), blocks_.end(),
                                         [&](const Block& block) { return block.bytes.data() <= data; });
  if (next == blocks_.begin()) return nullptr;
  const Block& block = *(next - 1);
  return data + bytes <= block.bytes.data() + block.bytes.size() ? &block : nullptr;
}

}  // namespace weft::sim
