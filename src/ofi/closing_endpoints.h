// Endpoints that have been destroyed and are not closed yet, because fi_close would hold the device's lock for seconds.
// See efa_close.h and cxi_endpoint.h.
#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <span>

#include "weft/interface.h"

namespace weft::ofi {

// Destroying it ends the close.
class ClosingEndpoint : public Interface {
 public:
  // See fabric::Domain::holds.
  [[nodiscard]] virtual bool holds(std::span<const std::byte> bytes) const = 0;
  // Whether destroying this will be quick. Ask after each poll.
  virtual bool isReady() = 0;
  // Waits until destroying this is safe, if not quick.
  virtual void finish() noexcept = 0;
};

class ClosingEndpoints {
 public:
  ClosingEndpoints() = default;
  ClosingEndpoints(const ClosingEndpoints&) = delete;
  ClosingEndpoints& operator=(const ClosingEndpoints&) = delete;
  ~ClosingEndpoints();

  // Keeps it unless it is ready.
  void add(std::unique_ptr<ClosingEndpoint> endpoint);
  void closeThoseReady();
  [[nodiscard]] bool holds(std::span<const std::byte> bytes) const;
  // Closes those that hold some of `bytes`, however long it takes.
  void release(std::span<const std::byte> bytes) noexcept;

 private:
  std::list<std::unique_ptr<ClosingEndpoint>> closing_;
};

}  // namespace weft::ofi
