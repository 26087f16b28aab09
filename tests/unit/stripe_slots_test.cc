#include <algorithm>
#include <catch2/catch.hpp>
#include <deque>
#include <set>
#include <vector>

#include "base/crc32c.h"
#include "stripe/receiver.h"
#include "stripe/slots.h"
#include "stripe/stripe_mask.h"
#include "unit/link_support.h"

namespace weft::stripe {
namespace {

struct Buffer final : Target {
  Buffer(Receiver& receiver, const fabric::MrHandle& mr) : Target(receiver, mr.memory().data, mr) {}

  void onExposed(const RemoteBuffer& remote) override { id = remote.targetId; }
  void onFilled(fabric::NicSet nics) override { filledThrough = nics; }

  std::optional<TargetId> id;
  fabric::NicSet filledThrough = 0;
};

struct SlotsFixture {
  explicit SlotsFixture(bool needsChecksums = false) : host(1, needsChecksums) {}
  SlotsFixture(const SlotsFixture&) = delete;
  SlotsFixture& operator=(const SlotsFixture&) = delete;
  ~SlotsFixture() {
    for (Buffer& buffer : buffers) {
      if (buffer.linked()) receiver.cancel(buffer, false);
    }
  }

  Buffer& expect(uint32_t blocks) {
    Buffer& buffer = buffers.emplace_back(receiver, *mr);
    receiver.expect(buffer, blocks * kSmallestBlock);
    return buffer;
  }
  void land(TargetId id, BlockRun run, uint8_t nic = 0, uint32_t checksum = 0) {
    slots.onImmediate({nullptr, ImmediateData{slotOf(id), run}.encode(), 0, nic, checksum});
  }
  void emptyTheQueues() { device.pollEpoch.setHandled(device.pollEpoch.latest()); }

  link::RecordingHost host;
  link::DeviceState device{host.setup(), false};
  fabric::MrCache cache{{&host}, fabric::Access::RemoteWrite, device.keys};
  std::vector<std::byte> memory = std::vector<std::byte>(4 * kSmallestBlock);
  fabric::MrHandle* mr = cache.acquire({memory.data(), memory.size()}).value();
  link::Peer peer{device, {}, 0};
  Slots slots;
  base::Pool<StripeCheck> checks;
  Receiver receiver{peer, slots, checks};
  std::deque<Buffer> buffers;
};

TEST_CASE_METHOD(SlotsFixture, "a buffer is filled by its last missing block, in any order, and frees its slot") {
  const Buffer& buffer = expect(4);
  land(buffer.id.value(), {2, 2}, 3);
  land(buffer.id.value(), {0, 1});
  slots.onImmediate({nullptr, kIgnoredImmediate, 0, 5});
  CHECK(buffer.filledThrough == 0);
  land(buffer.id.value(), {1, 1});
  CHECK(buffer.filledThrough == (fabric::nicBit(0) | fabric::nicBit(3)));
  CHECK(slots.taken() == 0);
}

TEST_CASE_METHOD(SlotsFixture, "a late immediate of a cancelled buffer does not count for the next one") {
  Buffer& cancelled = expect(1);
  receiver.cancel(cancelled, false);
  const Buffer& next = expect(1);
  land(cancelled.id.value(), {0, 1});
  CHECK(next.filledThrough == 0);

  emptyTheQueues();
  const Buffer& later = expect(1);
  CHECK(slotOf(later.id.value()) == slotOf(cancelled.id.value()));
  CHECK(later.id != cancelled.id);
}

TEST_CASE_METHOD(SlotsFixture, "early buffers leave half the slots, and an expected one waits until a slot is free") {
  for (uint32_t count = 0; count < kMaxSlots; ++count) receiver.exposeEarly(buffers.emplace_back(receiver, *mr), 1);
  CHECK(slots.taken() == kMaxSlots / 2);
  std::set<uint32_t> used;
  for (Buffer& buffer : buffers) {
    receiver.expect(buffer, 1);
    used.insert(slotOf(buffer.id.value()));
  }
  CHECK(used.size() == kMaxSlots);

  const Buffer& waiting = expect(1);
  link::PeerClient& client = receiver;
  land(buffers[7].id.value(), {0, 1});
  client.service();
  CHECK_FALSE(waiting.id);
  emptyTheQueues();
  client.service();
  CHECK(slotOf(waiting.id.value()) == slotOf(buffers[7].id.value()));
}

struct ChecksumFixture : SlotsFixture {
  ChecksumFixture() : SlotsFixture(true) {}

  // Of two blocks, block n is all bytes n + 1. It lands `misplacedBy` bytes too early, as if libfabric's header were
  // damaged.
  void write(const Buffer& buffer, uint32_t block, size_t misplacedBy = 0, size_t transferBytes = 2 * kSmallestBlock) {
    const size_t size = std::min(kSmallestBlock, transferBytes - block * kSmallestBlock);
    const std::vector<std::byte> bytes(size, static_cast<std::byte>(block + 1));
    std::byte* const place = &memory[block * kSmallestBlock - misplacedBy];
    std::ranges::copy(bytes, place);
    fabric::MaskedBytes start;
    std::ranges::copy(fabric::maskStart(bytes, maskOf(buffer.id.value(), {block, 1}, transferBytes), start), place);
    const uint32_t seed = ImmediateData{slotOf(buffer.id.value()), {block, 1}}.encode();
    land(buffer.id.value(), {block, 1}, 0, base::crc32c(bytes, seed));
  }

  // As its sender does before it writes a stripe again.
  void query(const Buffer& buffer, uint32_t block) {
    std::array<std::byte, 64> message{};
    const size_t bytes = base::encodeInto(message, StripeQuery{buffer.id.value(), {block, 1}});
    base::Reader reader({message.data(), bytes});
    link::PeerClient& client = receiver;
    REQUIRE(client.onMessage(StripeQuery::kType, reader));
    emptyTheQueues();
    client.service();
  }
};

TEST_CASE_METHOD(ChecksumFixture, "a stripe counts only with the right checksum") {
  const Buffer& buffer = expect(2);
  write(buffer, 0);
  land(buffer.id.value(), {1, 1}, 0, 12345);
  CHECK(buffer.filledThrough == 0);
  write(buffer, 1);
  CHECK(buffer.filledThrough != 0);
  CHECK(checks.alive() == 0);
}

TEST_CASE_METHOD(ChecksumFixture, "a worker can locate a buffer's stripes only while that is open") {
  Buffer& buffer = expect(2);
  const auto locate = [&](BlockRun run) {
    return slots.locate(ImmediateData{slotOf(buffer.id.value()), run}.encode());
  };
  CHECK(locate({1, 1}).data() == &memory[kSmallestBlock]);
  CHECK(locate({1, 1}).size() == kSmallestBlock);
  CHECK(locate({1, 2}).empty());
  receiver.cancel(buffer, false);
  CHECK(locate({1, 1}).empty());
}

TEST_CASE_METHOD(ChecksumFixture, "a stripe that has passed counts no more once a misplaced one has landed on it") {
  const Buffer& buffer = expect(2);
  write(buffer, 0);
  SECTION("that one fails") { write(buffer, 1, 100); }
  SECTION("its own place held its bytes already") {
    std::fill_n(&memory[kSmallestBlock], kSmallestBlock, std::byte{2});
    write(buffer, 1, 100);
  }
  SECTION("it never completes") { memory[100] = std::byte{2}; }
  SECTION("the sender has been told that the first had passed") {
    query(buffer, 0);
    write(buffer, 1, 100);
  }
  REQUIRE(buffer.filledThrough == 0);
  query(buffer, 1);
  write(buffer, 1);
  CHECK(buffer.filledThrough == 0);
  write(buffer, 0);
  CHECK(buffer.filledThrough != 0);
  CHECK(!peer.failed());
  CHECK(std::ranges::count(memory, std::byte{1}) == kSmallestBlock);
  CHECK(std::ranges::count(memory, std::byte{2}) == kSmallestBlock);
}

TEST_CASE_METHOD(ChecksumFixture, "a stripe of one byte does not prove its place, so the others are checked again") {
  constexpr size_t kBytes = kSmallestBlock + 1;
  Buffer& buffer = buffers.emplace_back(receiver, *mr);
  receiver.expect(buffer, kBytes);
  write(buffer, 0, 0, kBytes);
  memory[kSmallestBlock] = static_cast<std::byte>(2 ^ maskOf(buffer.id.value(), {1, 1}, kBytes));
  write(buffer, 1, 100, kBytes);
  CHECK(buffer.filledThrough == 0);
  write(buffer, 0, 0, kBytes);
  CHECK(buffer.filledThrough != 0);
}

}  // namespace
}  // namespace weft::stripe
