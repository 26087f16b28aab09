// What the comms to one peer add to a snapshot. Requests are listed in the order of their posting.
#include <algorithm>

#include "match/sender.h"
#include "match/session.h"
#include "stats/snapshot.h"

namespace weft::match {
namespace {

void keepOldest(stats::Nanoseconds& oldest, const Context& context, link::Time postedAt) {
  oldest = std::max(oldest, static_cast<stats::Nanoseconds>((context.hub.device().now() - postedAt).count()));
}

}  // namespace

void Session::measure(stats::Peer& into) const {
  into.comms = 0;
  into.oldestSend = into.oldestReceive = 0;
  for (const Conduit& conduit : partner_.conduits) {
    ++into.comms;
    conduit.measure(into);
  }
}

void Sender::measure(stats::Peer& into) const {
  const Send* oldest = sends_.find([](const Send& send) { return send.unfinished(); });
  if (oldest != nullptr) keepOldest(into.oldestSend, context_, oldest->postedAt);
}

void Receiver::measure(stats::Peer& into) const {
  if (isTakenOver()) return;  // CollNet keeps receives posted that nobody waits for
  const Receive* oldest =
      receives_.find([](const Receive& receive) { return receive.unfinished > 0 && !receive.fault; });
  if (oldest != nullptr) keepOldest(into.oldestReceive, context_, oldest->postedAt);
}

}  // namespace weft::match
