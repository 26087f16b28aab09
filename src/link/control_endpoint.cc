#include "link/control_endpoint.h"

#include <algorithm>
#include <new>
#include <utility>

namespace weft::link {
namespace {

constexpr size_t kMostPostedPackets = 256;
constexpr Time kLongestPacketTime = 2s;
// Faults come in bunches, and every peer has to connect again after a replacement.
constexpr Time kReplaceAfter = 3s;
constexpr Time kReplaceAtTheLatest = 30s;

}  // namespace

// Buffers are reposted as soon as they are read, but a rank that rests polls only every few milliseconds. A socket then
// waits for a buffer, whereas a NIC makes its peer try again, which is slow.
size_t receiveBuffersFor(const fabric::Traits& traits, std::span<const fabric::Nic> nics, size_t nic,
                         size_t packetBytes, size_t peers) {
  constexpr size_t kWhereMessagesWait = 32;
  constexpr size_t kPerPeer = 128;
  constexpr size_t kMost = 2048;
  constexpr size_t kMostBytesPerDevice = size_t{64} << 20;
  if (traits.cpuCopies || traits.buffersEarlyMessages) return kWhereMessagesWait;
  if (nics[nic].role != fabric::NicRole::Member) return kPerPeer;
  const auto members = static_cast<size_t>(std::ranges::count(nics, fabric::NicRole::Member, &fabric::Nic::role));
  return std::max(kPerPeer, std::min({kPerPeer * (1 + peers), kMost, kMostBytesPerDevice / members / packetBytes}));
}

// A failed receive is posted again only at the next tick, so an endpoint that fails them all does not keep us spinning.
void PostedPacket::complete(const fabric::Completion& completion) {
  bytes = completion.value;
  owner.latestFilled_ = std::max(owner.latestFilled_, std::exchange(serial, 0));
  (completion.error == 0 && bytes <= space.bytes ? owner.arrived_ : owner.unposted_).pushBack(*this);
}

ControlEndpoint::ControlEndpoint(std::unique_ptr<fabric::Endpoint> endpoint, size_t nic, PacketPool& packets,
                                 size_t packetBytes, base::List<PostedPacket>& arrived)
    : nic_(nic),
      packets_(packets),
      packetBytes_(packetBytes),
      arrived_(arrived),
      own_(std::make_shared<TxEndpoint>(TxEndpoint{std::move(endpoint)})) {}

bool ControlEndpoint::open(size_t buffers) {
  usualBuffers_ = buffers;
  return packets_.reserve(packetBytes_, buffers) && addBuffers(buffers);
}

void ControlEndpoint::growTo(size_t buffers) {
  if (buffers <= usualBuffers_) return;
  const size_t more = buffers - usualBuffers_;
  if (packets_.reserve(packetBytes_, more) && addBuffers(more)) usualBuffers_ = buffers;
}

void ControlEndpoint::replaceTx(std::unique_ptr<fabric::Endpoint> endpoint) {
  tx_ = std::make_shared<TxEndpoint>(TxEndpoint{std::move(endpoint)});
}

void ControlEndpoint::watchBuffers(Time now) {
  if (now < nextLookAt_ || old_) return;
  nextLookAt_ = now + kLongestPacketTime;
  const uint64_t overtaken = std::exchange(filledAtLastLook_, latestFilled_);
  const auto isHeld = [&](const PostedPacket& buffer) { return buffer.serial != 0 && buffer.serial < overtaken; };
  if (std::ranges::any_of(buffers_, isHeld)) noteDeadConnection(now);
}

void ControlEndpoint::noteDeadConnection(Time now) {
  if (!deadConnectionsSince_) deadConnectionsSince_ = now;
  if (buffers_.size() < kMostPostedPackets) addBuffers(1);
}

bool ControlEndpoint::isDueForReplacement(Time now, bool patient) const {
  if (!deadConnectionsSince_ || old_) return false;
  const bool canWait = patient && buffers_.size() < kMostPostedPackets / 2;
  return now - *deadConnectionsSince_ >= (canWait ? kReplaceAtTheLatest : kReplaceAfter);
}

void ControlEndpoint::replace(std::unique_ptr<fabric::Endpoint> endpoint, Time closeOldAt) {
  replaceTx(std::move(endpoint));
  old_ = std::exchange(own_, tx_);
  closeOldAt_ = closeOldAt;
  deadConnectionsSince_.reset();
  for (PostedPacket& buffer : buffers_) {
    buffer.isOld = true;
    buffer.serial = 0;
  }
  addBuffers(usualBuffers_);
}

void ControlEndpoint::tick(Time now) {
  if (old_ && now >= closeOldAt_) {
    old_.reset();
    filledAtLastLook_ = 0;
  }
  replenish();
}

// It must not throw, since the teardown of a peer leads here.
bool ControlEndpoint::addBuffers(size_t count) try {
  for (; count > 0; --count) {
    Packet* packet = packets_.take(packetBytes_);
    if (packet == nullptr) return false;
    post(buffers_.emplace_back(*this, *packet));
  }
  return true;
} catch (const std::bad_alloc&) {
  return false;
}

void ControlEndpoint::repost(PostedPacket& buffer) {
  if (post(buffer) && !unposted_.empty()) replenish();
}

void ControlEndpoint::replenish() {
  while (PostedPacket* buffer = unposted_.popFront()) {
    if (!post(*buffer)) return;
  }
}

// The old endpoint keeps its buffers to the end. On tcp, a message that waits for a buffer there would hold up those
// that come to wait at any other endpoint.
void ControlEndpoint::postOld(PostedPacket& buffer) {
  if (old_ && old_->endpoint->receive(buffer.space.buffer(), buffer) == fabric::PostResult::Pending) return;
  buffer.space.release();
  buffers_.remove_if([&](const PostedPacket& other) { return &other == &buffer; });
}

bool ControlEndpoint::post(PostedPacket& buffer) {
  if (buffer.isOld) [[unlikely]] {
    postOld(buffer);
    return true;
  }
  if (own_->endpoint->receive(buffer.space.buffer(), buffer) == fabric::PostResult::Pending) {
    buffer.serial = ++posts_;
    return true;
  }
  unposted_.pushBack(buffer);
  return false;
}

}  // namespace weft::link
