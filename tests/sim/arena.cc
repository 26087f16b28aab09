#include "sim/arena.h"

#include <sanitizer/asan_interface.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "base/crc32c.h"
#include "pack/samples.h"
#include "stripe/packed_stripe.h"
#include "stripe/wire.h"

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

// Random bytes, the same in every run. They are made as needed, and never move.
std::span<const std::byte> noise(size_t bytes) {
  static Random random(0);
  static std::vector<uint64_t> words;
  words.reserve((Arena::kMaxBlockBytes + kContentShifts) / sizeof(uint64_t) + 1);
  while (words.size() * sizeof(uint64_t) < bytes) words.push_back(random.next());
  return std::as_bytes(std::span(words));
}

// The same with stretches of each kind of values, so that a message has stripes that pack unequally, or not at all.
std::span<const std::byte> floats(size_t bytes) {
  constexpr size_t kWordsOfAKind = 5000;
  static Random random(1);
  static std::vector<uint64_t> words;
  words.reserve(Arena::kMaxBlockBytes / sizeof(uint64_t) + kContentShifts);
  while (words.size() * sizeof(uint64_t) < bytes) {
    const auto values = static_cast<pack::Values>(words.size() / kWordsOfAKind % 7 % pack::kValuesNames.size());
    words.push_back(pack::sampleWord(values, random.next()));
  }
  return std::as_bytes(std::span(words));
}

std::span<const std::byte> partlyBlank(size_t bytes) {
  constexpr size_t kPeriod = 110'000;
  constexpr size_t kNoisy = 35'000;
  static std::vector<std::byte> made;
  made.reserve(Arena::kMaxBlockBytes + 2 * kContentShifts);
  const std::span<const std::byte> noisy = noise(kNoisy + kContentShifts);
  for (size_t at = made.size(); at < bytes; ++at)
    made.push_back(at % kPeriod < kNoisy ? noisy[at % kPeriod + at / kPeriod] : std::byte{kBlank});
  return made;
}

}  // namespace

Arena::Arena(World& world, size_t capacity)
    : world_(world), capacity_(capacity + kMaxGapBytes), memory_(new std::byte[capacity_]) {
  std::memset(memory_.get(), kBlank, capacity_);
}

Arena::~Arena() { ASAN_UNPOISON_MEMORY_REGION(memory_.get(), capacity_); }

std::span<const std::byte> Arena::contentOf(size_t name, size_t bytes, Content content) {
  const size_t shift = name * 257 % kContentShifts;
  if (content == Content::Noise) return noise(kContentShifts + bytes).subspan(shift, bytes);
  if (content == Content::PartlyBlank) return partlyBlank(2 * shift + bytes).subspan(2 * shift, bytes);
  return floats(shift * sizeof(float) + bytes).subspan(shift * sizeof(float), bytes);
}

Block& Arena::allocate(size_t bytes, size_t name, size_t messageBytes, bool receives, Content content) {
  used_ += world_.random().between(kMaxGapBytes / 2, kMaxGapBytes);
  blocks_.push_back({{memory_.get() + used_, bytes}, contentOf(name, messageBytes, content), receives, name});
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
  if (block.message.size() > size_t{4} << 20) world_.mark(Mark::HugeMessageReceived);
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
    const auto offset = static_cast<size_t>(target - block->bytes.data());
    const bool right = offset + bytes.size() <= block->message.size() && equal(&block->message[offset], bytes);
    if (!world_.check(block->state == Block::State::Posted, "late write: into m{} after it ended", block->name) ||
        !world_.check(right, "wrong bytes landed in m{} at offset {}", block->name, offset)) {
      return;
    }
  }
  std::memcpy(target, bytes.data(), bytes.size());
}

void Arena::landPacked(std::byte* place, std::span<const std::byte> packed, uint32_t immediate, size_t offset,
                       size_t bytes) {
  world_.mark(Mark::PackedStripeLanded);
  if (contains(place)) {
    const Block* block = blockAround(place, packed.size());
    if (!world_.check(block != nullptr && block->receives, "bytes landed outside any receive buffer") ||
        !world_.check(block->state == Block::State::Posted, "late write: into m{} after it ended", block->name) ||
        !world_.check(!block->likeLl, "torn words: m{} was written in its packed form", block->name)) {
      return;
    }
    // Where such a message starts and ends is not known here, so its bytes are checked only once they have arrived.
    if (block->comesInParts) return static_cast<void>(std::memcpy(place + offset, &packed[offset], bytes));
    const auto expected = stripe::bytesOfRun(block->message, stripe::ImmediateData::decode(immediate).run);
    std::vector<std::byte> unpacked(packed.begin(), packed.end());
    unpacked.resize(expected.size());
    fabric::Completion write{.value = immediate, .checksum = base::crc32c(packed, immediate)};
    stripe::unpackStripe(unpacked, write);
    const bool right = write.value != immediate && equal(unpacked.data(), expected) &&
                       expected.data() - block->message.data() == place - block->bytes.data();
    if (!world_.check(right, "a wrong packed stripe landed in m{}", block->name)) return;
  }
  std::memcpy(place + offset, &packed[offset], bytes);
}

void Arena::landMisplaced(std::byte* target, std::span<const std::byte> bytes, const std::byte* intended) {
  if (contains(intended)) {
    const Block* block = blockAround(intended, 1);
    if (!world_.check(block != nullptr && blockAround(target, bytes.size()) == block,
                      "a misplaced write landed outside its own receive buffer") ||
        !world_.check(block->state == Block::State::Posted, "late write: into m{} after it ended", block->name)) {
      return;
    }
    // A buffer that is granted early is open to its end. Nothing reads behind the message, so that part is left out.
    const auto offset = static_cast<size_t>(target - block->bytes.data());
    bytes = bytes.first(std::min(bytes.size(), block->message.size() - std::min(offset, block->message.size())));
  }
  std::ranges::copy(bytes, target);
}

void Arena::checkKeepsLines(const std::byte* target, bool landsInOrder128) {
  const Block* block = contains(target) ? blockAround(target, 1) : nullptr;
  if (block == nullptr || !block->likeLl) return;
  world_.mark(Mark::LlBufferWritten);
  world_.check(landsInOrder128, "torn words: m{} was written by a NIC that promises no order", block->name);
  world_.check((target - block->bytes.data()) % 128 == 0, "torn words: m{} was split inside a line", block->name);
}

void Arena::checkSource(std::span<const std::byte> source) {
  if (source.empty() || !contains(source.data())) return;
  const Block* block = blockAround(source.data(), source.size());
  world_.check(block != nullptr && !block->receives && block->state == Block::State::Posted,
               "a transfer was posted from memory that is not an open send");
}

bool Arena::checkChecksummed(std::span<const std::byte> bytes) {
  if (!contains(bytes.data())) return true;
  const Block* block = blockAround(bytes.data(), bytes.size());
  return world_.check(block != nullptr, "a checksum was asked of memory outside any buffer") &&
         world_.check(block->state == Block::State::Posted, "late read: a checksum of m{} after it ended", block->name);
}

const Block* Arena::blockAround(const std::byte* data, size_t bytes) const {
  const auto next = std::partition_point(blocks_.begin(), blocks_.end(),
                                         [&](const Block& block) { return block.bytes.data() <= data; });
  if (next == blocks_.begin()) return nullptr;
  const Block& block = *(next - 1);
  return data + bytes <= block.bytes.data() + block.bytes.size() ? &block : nullptr;
}

}  // namespace weft::sim
