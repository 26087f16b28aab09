#include "link/rail/send_line.h"

#include "link/rail/control_path.h"

namespace weft::link {

void SendLine::advance(Time now) {
  base::List<WaitingPacket> refused;
  while (WaitingPacket* waiting = waiting_.popFront()) {
    if (!waiting->path->offer(*waiting, now)) refused.pushBack(*waiting);
  }
  while (WaitingPacket* waiting = refused.front()) {
    (waiting->path->pausesAfterRefusing(*waiting, now) ? paused_ : waiting_).pushBack(*waiting);
  }
}

void SendLine::resume(Time now) {
  for (WaitingPacket* waiting = paused_.back(); waiting != nullptr;) {
    WaitingPacket* earlier = paused_.before(*waiting);
    if (waiting->path->backoff().due(now)) waiting_.pushFront(*waiting);
    waiting = earlier;
  }
  advance(now);
}

}  // namespace weft::link
