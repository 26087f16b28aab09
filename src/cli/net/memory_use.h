#pragma once

#include <string>

namespace weft::cli {

// Which memory a rank's messages were in, as the reports tell it.
struct MemoryUse {
  static void fields(auto& self, auto& io) { io(self.gpu, self.dmaBuf, self.reason); }

  [[nodiscard]] bool onGpu() const { return !gpu.empty(); }
  [[nodiscard]] std::string text() const {
    if (!onGpu()) return "host memory, since " + reason;
    return dmaBuf ? "GPU memory, registered as dma-buf" : "GPU memory, registered by address";
  }

  std::string gpu{};  // its PCI address; empty for host memory
  bool dmaBuf = false;
  std::string reason{};  // why it is host memory
};

}  // namespace weft::cli
