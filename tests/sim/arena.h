#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <span>

#include "sim/scenario.h"
#include "sim/world.h"
#include "weft/transport.h"

namespace weft::sim {

// The buffer of one send or receive. It is used once, so whatever touches it later is caught.
struct Block {
  enum class State : uint8_t {
    Unused,
    Posted,
    Finished,  // its request is done
    Released,  // its request failed or was dropped, or its registration ended
  };

  std::span<std::byte> bytes;
  std::span<const std::byte> message;  // what it holds, or is to receive
  bool receives = false;
  size_t name = 0;  // the message's number in the trace
  State state = State::Unused;
  std::optional<int> gpu{};
  bool small = false;         // its message could go eagerly
  bool smallToGpu = false;    // the same, but the receiver would then have to copy it to a GPU
  bool likeLl = false;        // it is marked, or registered and posted, as NCCL does for LL and LL128
  bool mayBePolled = false;   // the transport may take it for such a buffer, and receive through a bounce buffer
  bool comesInParts = false;  // as several messages

  [[nodiscard]] bool overlaps(const std::byte* data, size_t size) const {
    return size > 0 && data < bytes.data() + bytes.size() && bytes.data() < data + size;
  }
};

// A host's user memory, with the checks that no wrong byte lands in it. The fabric's accesses are checked as they
// happen. A CPU access to a finished buffer fails at once under AddressSanitizer; without it, a write fails
// `checkUntouched`, and a read shows as a wrong message.
class Arena {
 public:
  static constexpr size_t kMaxBlockBytes = size_t{64} << 20;
  static constexpr size_t kMaxGapBytes = 32;

  Arena(World& world, size_t capacity);
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;
  ~Arena();

  // Bytes that no other message has at the same offsets.
  static std::span<const std::byte> contentOf(size_t name, size_t bytes, Content content);

  Block& allocate(size_t bytes, size_t name, size_t messageBytes, bool receives, Content content = Content::Noise);
  [[nodiscard]] Memory all() const { return {memory_.get(), capacity_}; }
  [[nodiscard]] bool contains(const std::byte* data) const {
    return data >= all().data && data < all().data + capacity_;
  }

  void post(Block& block);
  void checkReceived(const Block& block);
  // Ends the request on a block, and blanks it so that any later access is caught.
  void retire(Block& block, Block::State state);
  void checkUntouched();

  // The fabric's accesses. Memory outside the arena is the transport's own.
  void land(std::byte* target, std::span<const std::byte> bytes);
  // For a piece of a packed stripe, which starts at `place`. The whole of it must unpack to the right bytes.
  void landPacked(std::byte* place, std::span<const std::byte> packed, uint32_t immediate, size_t offset, size_t bytes);
  // For bytes of a write to `intended` whose address or length was damaged. They must be gone when its receive
  // finishes.
  void landMisplaced(std::byte* target, std::span<const std::byte> bytes, const std::byte* intended);
  // A NIC may write straight to a buffer of LL or LL128 only whole lines of 128 bytes, and only if it keeps their
  // order.
  void checkKeepsLines(const std::byte* target, bool landsInOrder128);
  void checkSource(std::span<const std::byte> source);
  // Returns whether a worker may read these bytes now.
  bool checkChecksummed(std::span<const std::byte> bytes);
  [[nodiscard]] const Block* blockAround(const std::byte* data, size_t bytes) const;

 private:
  World& world_;
  size_t capacity_;
  size_t used_ = 0;
  std::unique_ptr<std::byte[]> memory_;
  std::deque<Block> blocks_;  // by address
};

}  // namespace weft::sim
