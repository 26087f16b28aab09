// Makes the comms of a group: one to each rank, and one from each.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "p2p/registered_buffer.h"
#include "rma/setup.h"

namespace weft::rma {

class Connector {
 public:
  struct Comms {
    SendComm* out = nullptr;
    RecvComm* in = nullptr;  // passive
  };

  Connector(const Setup& setup, Listener& listener)
      : setup_(setup), listener_(listener), comms_(setup.handles.size()), hellos_(comms_.size()) {}
  Connector(const Connector&) = delete;
  Connector& operator=(const Connector&) = delete;
  ~Connector();

  // Returns a rank that is not connected yet, or nothing once all are.
  Result<std::optional<uint32_t>> progress();
  // By rank. Then the caller takes each, and leaves nulls.
  std::span<Comms> comms() { return comms_; }

 private:
  struct Accepted {
    RecvComm* comm = nullptr;  // until its Hello has been read
    Request* hello = nullptr;
  };
  struct SentHello {
    Request* request = nullptr;
    bool isDone = false;
  };

  // The first is for our Hello, and the others are for the accepted comms.
  [[nodiscard]] Extent helloBuffer(size_t index) const;
  Status greet(size_t rank);
  Result<void> accept();
  Result<void> readHello(size_t index);

  const Setup& setup_;
  Listener& listener_;
  std::unique_ptr<p2p::RegisteredBuffer> buffers_;
  std::vector<Comms> comms_;
  std::vector<SentHello> hellos_;
  std::vector<Accepted> accepted_;
};

}  // namespace weft::rma
