// A device's means of packing the stripes that it sends: whether to, and the buffers to pack them into.
#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>

#include "base/list.h"
#include "link/setup.h"
#include "stripe/pack_governor.h"

namespace weft::stripe {

// Holds one stripe in its packed form, from its post until its completion.
class PackBuffer : public base::Link<> {
 public:
  PackBuffer(fabric::Clock& clock, size_t sizeClass);

  // The stage of that write. It runs on the thread that carries it, and packs only the first time.
  void stage(fabric::Buffer& source, fabric::WriteTarget& target);

  // These two are for after the completion. Zero if the stripe went as it was.
  [[nodiscard]] size_t packedBytes() const { return packedBytes_.value_or(0); }
  [[nodiscard]] fabric::Time packingTook() const { return packingTook_; }

 private:
  friend class Packer;

  fabric::Clock& clock_;
  size_t sizeClass_;  // it holds 2 to the power of this
  std::unique_ptr<std::byte[]> bytes_;
  std::optional<size_t> packedBytes_;
  fabric::Time packingTook_{};
};

class Packer {
 public:
  static constexpr size_t kMostBufferBytes = size_t{64} << 20;  // in all; further stripes go unpacked

  explicit Packer(const link::Setup& setup);
  Packer(const Packer&) = delete;
  Packer& operator=(const Packer&) = delete;
  ~Packer();

  // What the packer knows of one pending post.
  struct Post {
    size_t thread = 0;
    fabric::Time postedAt{};
    PackBuffer* buffer = nullptr;  // if the stripe is to be packed
  };

  // Call for every stripe, just before it is posted. `thread` is as for PackGovernor.
  Post begin(size_t thread, size_t bytes, bool mayPack);
  // What a stripe that has a buffer will probably come to.
  [[nodiscard]] size_t expectedWireBytes(size_t bytes) const;
  // Returns the stripe's size on the wire.
  size_t onDelivered(const Post& post, size_t bytes);
  // Call when the post has completed, however it did, or was not taken.
  void end(const Post& post);

 private:
  PackBuffer* take(size_t bytes) noexcept;
  void give(PackBuffer& buffer);
  bool makeRoomFor(size_t bytes);

  fabric::Clock& clock_;
  bool packsAlways_;
  PackGovernor governor_;
  double wireShare_ = 1;  // of recent stripes that had a buffer

  std::array<base::List<PackBuffer>, 32> free_;  // by size class; the latest first, which may still be in a cache
  base::List<PackBuffer> taken_;
  size_t bufferBytes_ = 0;
};

}  // namespace weft::stripe
