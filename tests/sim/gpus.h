#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "fabric/gpus.h"
#include "sim/arena.h"

namespace weft::sim {

// A host's GPUs. Each maps the arena at addresses of its own, where any access by the CPU faults. They also check
// flushes: what a NIC has written stays invisible until that NIC reads, or the driver flushes.
class Gpus final : public fabric::Gpus {
 public:
  static constexpr int kCount = 2;

  Gpus(World& world, Arena& arena, bool driverFlushes) : world_(world), arena_(arena), driverFlushes_(driverFlushes) {}

  // The address of a byte of the arena on that GPU, or on the host.
  [[nodiscard]] std::byte* addressOf(std::byte* data, std::optional<int> gpu) const;
  // The reverse, for a NIC. Host addresses stay as they are.
  [[nodiscard]] std::byte* resolve(std::byte* address) const;
  static std::optional<int> holderOf(const std::byte* address);

  // Transfers that have landed in full in GPU memory.
  struct Landings {
    size_t direct = 0;  // from the sender's own buffer
    size_t copies = 0;  // by the receiver's NIC, of a message that came eagerly
  };

  void noteWritten(const std::byte* data, size_t nic, bool isCopy);
  [[nodiscard]] const Landings& landings() const { return landings_; }
  void noteRead(int gpu, size_t nic);
  void checkVisible(const Block& block);

  Result<int> locate(const std::byte* data) override;
  [[nodiscard]] bool canFlush() override { return driverFlushes_; }
  Result<void> flushWrites() override;

 private:
  struct Invisible {
    const std::byte* data;
    int gpu;
    size_t nic;
  };

  World& world_;
  Arena& arena_;
  bool driverFlushes_;
  std::vector<Invisible> invisible_;
  Landings landings_;
};

}  // namespace weft::sim
