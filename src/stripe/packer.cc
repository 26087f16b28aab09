#include "stripe/packer.h"

#include <bit>
#include <new>

#include "base/to_double.h"
#include "stripe/packed_stripe.h"
#include "stripe/wire.h"

namespace weft::stripe {
namespace {

constexpr size_t kSmallestPacked = size_t{4} * 1024;

}  // namespace

PackBuffer::PackBuffer(fabric::Clock& clock, size_t sizeClass)
    : clock_(clock), sizeClass_(sizeClass), bytes_(new std::byte[size_t{1} << sizeClass]) {}

void PackBuffer::stage(fabric::Buffer& source, fabric::WriteTarget& target) {
  if (!packedBytes_) {
    const Time start = clock_.now();
    packedBytes_ = packStripe({source.data, source.bytes}, target.immediate, {bytes_.get(), source.bytes});
    packingTook_ = clock_.now() - start;
  }
  if (*packedBytes_ == 0) return;
  source = {bytes_.get(), *packedBytes_};
  target.immediate |= ImmediateData::kPackedBit;
  target.mask = 0;
}

Packer::Packer(const link::Setup& setup) : clock_(*setup.clock), packsAlways_(setup.packing == base::Packing::Always) {}

Packer::~Packer() {
  while (PackBuffer* buffer = taken_.front()) give(*buffer);
  makeRoomFor(kMostBufferBytes);
}

Packer::Post Packer::begin(size_t thread, size_t bytes, bool mayPack) {
  const Post post{thread, clock_.now(), mayPack ? take(bytes) : nullptr};
  governor_.onPosted(thread, post.postedAt);
  return post;
}

void Packer::end(const Post& post) {
  if (post.buffer != nullptr) give(*post.buffer);
  governor_.onEnded(post.thread, clock_.now());
}

PackBuffer* Packer::take(size_t bytes) noexcept try {
  if (bytes < kSmallestPacked || !(packsAlways_ || governor_.shouldPack())) return nullptr;
  const auto sizeClass = static_cast<size_t>(std::bit_width(bytes - 1));
  PackBuffer* buffer = free_[sizeClass].front();
  if (buffer == nullptr) {
    if (!makeRoomFor(size_t{1} << sizeClass)) return nullptr;
    buffer = new PackBuffer(clock_, sizeClass);
    bufferBytes_ += size_t{1} << sizeClass;
  }
  buffer->packedBytes_.reset();
  taken_.pushBack(*buffer);
  return buffer;
} catch (const std::bad_alloc&) {
  return nullptr;
}

void Packer::give(PackBuffer& buffer) { free_[buffer.sizeClass_].pushFront(buffer); }

bool Packer::makeRoomFor(size_t bytes) {
  const auto fits = [&] { return bufferBytes_ + bytes <= kMostBufferBytes; };
  for (base::List<PackBuffer>& buffers : free_) {
    while (!fits() && !buffers.empty()) {
      const std::unique_ptr<PackBuffer> unused(buffers.popFront());
      bufferBytes_ -= size_t{1} << unused->sizeClass_;
    }
  }
  return fits();
}

// A floor keeps a run of zeros from letting far too much of what follows into a lane's window.
size_t Packer::expectedWireBytes(size_t bytes) const {
  return static_cast<size_t>(base::toDouble(bytes) * std::max(wireShare_, 0.25));
}

size_t Packer::onDelivered(const Post& post, size_t bytes) {
  const auto& [thread, postedAt, buffer] = post;
  PackGovernor::Delivery delivery{bytes, bytes, postedAt};
  if (buffer != nullptr) {
    if (buffer->packedBytes() != 0) delivery = {bytes, buffer->packedBytes(), postedAt, buffer->packingTook()};
    wireShare_ += (base::toDouble(delivery.wireBytes) / base::toDouble(bytes) - wireShare_) / 8;
  }
  governor_.onDelivered(delivery, clock_.now());
  return delivery.wireBytes;
}

}  // namespace weft::stripe
