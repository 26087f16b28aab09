#include "sim/sender.h"

#include <algorithm>

namespace weft::sim {

bool Sender::establish() {
  const size_t receiver = flow_.plan.receiver.host;
  if (!flow_.handle) {
    if (flow_.receiverLeft || !faultInjector_.isAlive(receiver)) quit();
    return over();
  }
  const Status status = host_.call([&] { return host_.transport().connect(this, *flow_.handle, sendComm_); });
  if (status != Status::Ok) {
    world_.mark(Mark::ConnectFailed);
    noteError(Call::Connect, status);
    quit();
    return true;
  }
  comm_ = sendComm_;
  flow_.connected = comm_ != nullptr;
  if (flow_.connected) world_.record("h{} connects flow {}", plan_.host, flow_.name);
  return flow_.connected;
}

// The oldest group is exempt from the window: its receive may be all that the peer has posted.
Message* Sender::choose() {
  const size_t oldestGroup = flow_.messages[oldestUnposted_].group;
  const size_t width = flow_.group(oldestGroup).size();
  const size_t groups = openRequests() < plan_.window * width ? plan_.window : 1;
  if (groups == 1 && openRequests() >= plan_.window * width && flow_.groupsReceived < oldestGroup) return nullptr;

  const size_t end = flow_.groupStarts[std::min(oldestGroup + groups, flow_.groups())];
  const int tag = flow_.messages[world_.random().between(oldestUnposted_, end - 1)].plan.tag;
  for (size_t i = oldestUnposted_; i < end; ++i) {
    if (!flow_.messages[i].posted && flow_.messages[i].plan.tag == tag) return &flow_.messages[i];
  }
  return &flow_.messages[oldestUnposted_];
}

bool Sender::postNext() {
  Message* message = postedAll() ? nullptr : choose();
  const std::optional<Registration*> registration = message != nullptr ? prepare(*message) : std::nullopt;
  if (!registration) return false;

  const SendBuffer buffer{addressOf(*message), message->plan.bytes, message->plan.tag, *registration};
  Request* request = nullptr;
  const Status status = host_.call([&] { return sendComm_->send(buffer, request); });
  if (!track(status, request, {message, 1})) return false;

  world_.record("h{} sends m{}: {} bytes with tag {}", plan_.host, message->name, buffer.bytes, buffer.tag);
  message->posted = true;
  if (message->group > flow_.messages[oldestUnposted_].group) world_.mark(Mark::TagRanAhead);
  while (!postedAll() && flow_.messages[oldestUnposted_].posted) ++oldestUnposted_;
  return true;
}

void Sender::leave() {
  flow_.senderLeft = true;
  host_.call([&] { host_.transport().release(this); });
}

}  // namespace weft::sim
