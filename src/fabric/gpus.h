// What the protocols need from the GPUs. CUDA or HIP stands behind it in the product, the simulator in tests.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "weft/interface.h"
#include "weft/status.h"

namespace weft::fabric {

enum class GpuVendor : uint8_t { None, Nvidia, Amd };

// Thread-safe. No call waits for a kernel: NCCL's run until the network has done its part.
class Gpus : public Interface {
 public:
  // Which GPU holds this byte. Fails for anything but a GPU's own memory.
  virtual Result<int> locate(const std::byte* data) = 0;
  // Whether flushWrites works on the calling thread's GPU.
  [[nodiscard]] virtual bool canFlush() = 0;
  // Makes all that NICs have written visible to the calling thread's GPU.
  virtual Result<void> flushWrites() = 0;
};

enum class Flushing : uint8_t {
  ByReading,  // on each NIC that wrote
  ByDriver,
  Never,
};

// What a device has been proved to do with GPU memory.
struct GpuDirect {
  Gpus* gpus = nullptr;
  bool byPointer = false;
  bool byDmaBuf = false;
  Flushing flushing = Flushing::ByReading;
  std::string obstacle = "this process uses no GPU";  // why a way does not work; it follows "since" in messages

  [[nodiscard]] bool works() const { return byPointer || byDmaBuf; }
};

}  // namespace weft::fabric
