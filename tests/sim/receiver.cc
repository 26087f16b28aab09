#include "sim/receiver.h"

#include <algorithm>
#include <array>

namespace weft::sim {

void Receiver::listen() {
  Handle handle{};
  const Status status = host_.call([&] { return host_.transport().listen(this, handle, listener_); });
  if (status == Status::Ok) {
    flow_.handle = handle;
  } else {
    noteError(Call::Listen, status);
    quit();
  }
}

// Whether accept may wait for ever. Once the sender has had a message reported as sent, accept must return its comm.
bool Receiver::mayNeverAccept() {
  const size_t sender = flow_.plan.sender.host;
  if (!flow_.senderLeft && faultInjector_.isAlive(sender)) return false;
  return faultInjector_.mayLosePeer(sender, plan_.host) || errorCheck_.refusalMayHaveFailedPeer() ||
         std::none_of(flow_.messages.begin(), flow_.messages.end(),
                      [](const Message& message) { return message.reportedSent; });
}

bool Receiver::establish() {
  if (listener_ == nullptr) {
    listen();
    return true;
  }
  const Status status = host_.call([&] { return listener_->accept(recvComm_); });
  if (status != Status::Ok) noteError(Call::Accept, status);
  if (status != Status::Ok || recvComm_ == nullptr) {
    if (status != Status::Ok || mayNeverAccept()) quit();
    return over();
  }
  world_.record("h{} accepts flow {}", plan_.host, flow_.name);
  world_.check(flow_.connected, "flow {} was accepted before its connect returned", flow_.name);
  comm_ = recvComm_;
  if (world_.random().chance(0.8)) host_.call([&] { listener_->close(); });
  return true;
}

bool Receiver::postNext() {
  if (postedAll() || openRequests() >= plan_.window) return false;
  const std::span<Message> group = flow_.group(nextGroup_);
  std::array<ReceiveBuffer, kMaxGroup> buffers{};
  for (size_t i = 0; i < group.size(); ++i) {
    const std::optional<Registration*> registration = prepare(group[i]);
    if (!registration) return false;
    buffers[i] = {addressOf(group[i]), group[i].plan.room, group[i].plan.tag, *registration,
                  plan_.pollsHostBuffers && !group[i].target->gpu};
  }
  Request* request = nullptr;
  const Status status = host_.call([&] { return recvComm_->receive({buffers.data(), group.size()}, request); });
  world_.check(status != Status::Ok || request != nullptr, "a receive was refused with {} open", openRequests());
  if (!track(status, request, group)) return false;
  world_.record("h{} posts receives for m{} to m{}", plan_.host, group.front().name, group.back().name);
  ++nextGroup_;
  return true;
}

void Receiver::verify(std::span<Message> messages) {
  for (Message& message : messages) {
    message.received = true;
    world_.check(message.posted, "m{} was received before it was sent", message.name);
    host_.arena().checkReceived(*message.target);
  }
  ++flow_.groupsReceived;
  if (flow_.senderLeft) world_.mark(Mark::ArrivedAfterClose);
}

// Gives only the registrations, since the pointers that NCCL passes to iflush may be dummies.
Status Receiver::flush(std::span<Message> messages, Request*& request) {
  std::array<ReceiveBuffer, kMaxGroup> buffers{};
  for (size_t i = 0; i < messages.size(); ++i) buffers[i].registration = registrationOf(messages[i]);
  return host_.call([&] { return recvComm_->flush({buffers.data(), messages.size()}, request); });
}

void Receiver::leave() {
  flow_.receiverLeft = true;
  host_.call([&] { host_.transport().release(this); });
}

}  // namespace weft::sim
