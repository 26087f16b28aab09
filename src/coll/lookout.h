#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <optional>

#include "fabric/host.h"

namespace weft::coll {

// Watches the sockets on which aggregators answered, which end with their processes. The transport takes a second to
// believe in a death, and by then a rank that has finished may have exited with inputs that the others need again.
struct Lookout {
  std::unique_ptr<fabric::Bootstrap> dialler;
  std::map<fabric::SocketId, size_t> reducers;

  // The next reducer that is gone.
  std::optional<size_t> poll() {
    while (const std::optional<fabric::BootstrapEvent> event = dialler ? dialler->poll() : std::nullopt) {
      if (const auto watched = reducers.extract(event->socket)) return watched.mapped();
    }
    return std::nullopt;
  }
};

}  // namespace weft::coll
