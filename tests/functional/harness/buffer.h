// Memory whose every byte says where it came from.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace weft::functional {

inline constexpr size_t kKiB = 1024;
inline constexpr size_t kMiB = 1024 * kKiB;
inline constexpr size_t kEagerLimit = 64 * kKiB;
inline constexpr size_t kLlBufferBytes = 512 * kKiB;  // NCCL registers each by itself, and receives an eighth at a time
inline constexpr size_t kLl128BufferBytes = 4800 * kKiB;
inline constexpr size_t kStripe = 256 * kKiB;

// No message contains these.
inline constexpr std::byte kPoison{0xee};  // where nothing may land, or nothing has yet
inline constexpr std::byte kFreed{0xdd};   // where nothing may be read

using Bytes = std::span<std::byte>;

// From now on, this process's patterns are normally distributed bf16, which can be packed. Otherwise they are noise.
void useFloatsAsPatterns();
void writePattern(Bytes bytes, uint64_t seed);
bool holdsPattern(Bytes bytes, uint64_t seed);
void fill(Bytes bytes, std::byte value);
bool holdsOnly(Bytes bytes, std::byte value);
// For the buffer of a receive that has failed. The start of a stripe may still be masked there, and so hold any value.
bool holdsFreedByte(Bytes message);

// Starts out poisoned, with an inaccessible page on either side.
class Buffer {
 public:
  explicit Buffer(size_t size);
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer();

  [[nodiscard]] Bytes bytes() const { return bytes_; }
  // Any access crashes from now on, as it could if the memory were unmapped, but the addresses stay taken.
  void revoke();
  // Gives the pages back, so that watching them with touchedSinceDiscard() costs no memory.
  void discard();
  [[nodiscard]] bool touchedSinceDiscard() const;

 private:
  Bytes bytes_;
};

}  // namespace weft::functional
