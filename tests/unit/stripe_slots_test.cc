#include <algorithm>
#include <catch2/catch.hpp>
#include <deque>
#include <set>
#include <vector>

#include "base/crc32c.h"
#include "stripe/receiver.h"
#include "stripe/slots.h"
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
  for (uint32_t count = 0; count < kMaxSlots; ++count) receiver.exposeEarly(buffers.emplace_back(receiver, *mr));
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

  // Block n is all bytes n + 1. It lands `misplacedBy` bytes too early, as if libfabric's header were damaged.
  void write(const Buffer& buffer, uint32_t block, size_t misplacedBy = 0) {
    const std::vector<std::byte> bytes(kSmallestBlock, static_cast<std::byte>(block + 1));
    std::ranges::copy(bytes, &memory[block * kSmallestBlock - misplacedBy]);
    const uint32_t seed = ImmediateData{slotOf(buffer.id.value()), {block, 1}}.encode();
    land(buffer.id.value(), {block, 1}, 0, base::crc32c(bytes, seed));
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
  CHECK(slots.locate(ImmediateData{slotOf(buffer.id.value()), {1, 1}}.encode() | ImmediateData::kPackedBit).empty());
  receiver.cancel(buffer, false);
  CHECK(locate({1, 1}).empty());
}

TEST_CASE_METHOD(ChecksumFixture, "a stripe that has passed counts no more once a misplaced one has landed on it") {
  const Buffer& buffer = expect(2);
  write(buffer, 0);
  write(buffer, 1, 100);
  write(buffer, 1);
  CHECK(buffer.filledThrough == 0);
  write(buffer, 0);
  CHECK(buffer.filledThrough != 0);
}

TEST_CASE_METHOD(ChecksumFixture, "a misplaced stripe that lands on one already confirmed to the sender is an error") {
  const Buffer& buffer = expect(2);
  write(buffer, 0);
  std::array<std::byte, 64> query{};
  const size_t bytes = base::encodeInto(query, StripeQuery{buffer.id.value(), {0, 1}});
  base::Reader reader({query.data(), bytes});
  link::PeerClient& client = receiver;
  REQUIRE(client.onMessage(StripeQuery::kType, reader));
  emptyTheQueues();
  client.service();
  CHECK(!peer.failed());
  write(buffer, 1, 100);
  write(buffer, 1);
  CHECK(buffer.filledThrough == 0);
  CHECK(peer.failed());
}

}  // namespace
}  // namespace weft::stripe
