#pragma once

#include <cstdint>
#include <optional>

#include "base/text.h"
#include "link/peer.h"
#include "match/fault.h"

namespace weft::sendrecv {

// The one error of all messages that were under way when a lane closed. It waits for a sign of life from the peer:
// if none comes, the peer's failure ends those messages, and names the real cause.
class Breakage {
 public:
  explicit Breakage(link::Peer& peer) : peer_(peer) {}

  void note() {
    if (!notedInRound_) notedInRound_ = peer_.rails().echoes().round();
    fault_.reset();
  }

  // Null while the peer may be dead.
  match::SharedFault fault() {
    if (notedInRound_ && peer_.rails().echoes().latest() <= *notedInRound_) return nullptr;
    notedInRound_.reset();
    if (!fault_) {
      fault_ = match::makeFault(
          {Status::RemoteError,
           base::format("the data connection with {} closed in mid-transfer. Likely cause: another comm to it was "
                        "aborted, or the network broke; WEFT_PROTOCOL=rdma survives both",
                        peer_.name())});
    }
    return fault_;
  }

 private:
  link::Peer& peer_;
  std::optional<uint64_t> notedInRound_;
  match::SharedFault fault_;
};

}  // namespace weft::sendrecv
