#pragma once

#include "base/text.h"
#include "link/peer.h"

namespace weft::sendrecv {

// For a message that was under way when its lane closed.
inline Error breakage(const link::Peer& peer) {
  return {Status::RemoteError,
          base::format("the data connection with {} closed in mid-transfer. Likely cause: its process ended, another "
                       "comm to it was aborted, or the network broke; WEFT_PROTOCOL=rdma survives the last two",
                       peer.name())};
}

}  // namespace weft::sendrecv
