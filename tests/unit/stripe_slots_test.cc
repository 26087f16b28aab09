#include <catch2/catch.hpp>
#include <deque>
#include <set>
#include <vector>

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
  SlotsFixture() = default;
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
  void land(TargetId id, BlockRun run, size_t nic = 0) {
    slots.onImmediate(ImmediateData{slotOf(id), run}.pack(), nic);
  }
  void emptyTheQueues() { device.pollEpoch.setHandled(device.pollEpoch.latest()); }

  link::RecordingHost host{1};
  link::DeviceState device{host.setup(), true};
  fabric::MrCache cache{{&host}, fabric::Access::RemoteWrite, device.keys};
  std::vector<std::byte> memory = std::vector<std::byte>(4 * kSmallestBlock);
  fabric::MrHandle* mr = cache.acquire({memory.data(), memory.size()}).value();
  link::Peer peer{device, {}, 0};
  Slots slots;
  Receiver receiver{peer, slots};
  std::deque<Buffer> buffers;
};

TEST_CASE_METHOD(SlotsFixture, "a buffer is filled by its last missing block, in any order, and frees its slot") {
  const Buffer& buffer = expect(4);
  land(buffer.id.value(), {2, 2}, 3);
  land(buffer.id.value(), {0, 1});
  slots.onImmediate(kIgnoredImmediate, 5);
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

}  // namespace
}  // namespace weft::stripe
