// What the comms to one peer add to a snapshot. Requests are listed in the order of their posting.
#include <algorithm>

#include "p2p/peer_comms.h"
#include "p2p/sender.h"
#include "stats/snapshot.h"

namespace weft::p2p {
namespace {

void keepOldest(stats::Nanoseconds& oldest, const DeviceComms& device, link::Time postedAt) {
  oldest = std::max(oldest, static_cast<stats::Nanoseconds>((device.engine.device().now() - postedAt).count()));
}

}  // namespace

void Session::measure(stats::Peer& into) const {
  into.comms = 0;
  into.oldestSend = into.oldestReceive = 0;
  for (const CommBase& comm : partner_.comms) {
    ++into.comms;
    comm.measure(into);
  }
}

void Sender::measure(stats::Peer& into) const {
  const Send* oldest = sends_.find([](const Send& send) { return send.unfinished(); });
  if (oldest != nullptr) keepOldest(into.oldestSend, device_, oldest->postedAt);
}

void Receiver::measure(stats::Peer& into) const {
  if (isPassive()) return;  // CollNet keeps receives posted that nobody waits for
  const Receive* oldest =
      receives_.find([](const Receive& receive) { return receive.unfinished > 0 && !receive.fault; });
  if (oldest != nullptr) keepOldest(into.oldestReceive, device_, oldest->postedAt);
}

}  // namespace weft::p2p
