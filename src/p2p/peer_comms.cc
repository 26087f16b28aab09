#include "p2p/peer_comms.h"

#include "p2p/listener_impl.h"
#include "p2p/sender.h"

namespace weft::p2p {
namespace {

// Comms that fall idle must not keep a part of the peer's window for ever.
constexpr link::Time kCreditInterval = std::chrono::milliseconds(100);

template <class Message>
uint64_t commOf(const Message& message) {
  if constexpr (requires { message.id; }) {
    return message.id.comm;
  } else {
    return message.comm;
  }
}

}  // namespace

template <class End>
End* PeerComms::find(const base::IdTable<End>& ends, uint64_t id) const {
  End* end = ends.find(id);
  return end != nullptr && end->belongsTo(*this) ? end : nullptr;
}

template <class Message, class End>
bool PeerComms::forward(base::Reader& reader, const base::IdTable<End>& ends) {
  return base::decodeInto<Message>(reader, [&](const Message& message) {
    End* end = find(ends, commOf(message));
    if (end == nullptr) return true;
    if constexpr (requires { end->on(message, reader.rest()); }) {
      return end->on(message, reader.rest());
    } else {
      return end->on(message);
    }
  });
}

bool PeerComms::onMessage(uint8_t type, base::Reader& reader) {
  return type == Eager::kType ? forward<Eager>(reader, device_.receivers) : onOtherMessage(type, reader);
}

bool PeerComms::onOtherMessage(uint8_t type, base::Reader& reader) {
  const auto own = [&](const auto& message) { return this->on(message); };
  switch (type) {
    case Announce::kType:
      return forward<Announce>(reader, device_.receivers);
    case Pulled::kType:
      return forward<Pulled>(reader, device_.receivers);
    case Withdraw::kType:
      return forward<Withdraw>(reader, device_.receivers);
    case Grant::kType:
      return forward<Grant>(reader, device_.senders);
    case GpuGrant::kType:
      return forward<GpuGrant>(reader, device_.senders);
    case Pull::kType:
      return forward<Pull>(reader, device_.senders);
    case Refuse::kType:
      return forward<Refuse>(reader, device_.senders);
    case Credit::kType:
      return forward<Credit>(reader, device_.senders);
    case ReceiverClosed::kType:
      peer.acknowledgeSoon();
      return forward<ReceiverClosed>(reader, device_.senders);
    case AllReceived::kType:
      peer.acknowledgeSoon();
      return forward<AllReceived>(reader, device_.senders);
    case Connect::kType:
      return base::decodeInto<Connect>(reader, own);
    case Accept::kType:
      return base::decodeInto<Accept>(reader, own);
    case Commit::kType:
      return base::decodeInto<Commit>(reader, own);
    case SenderClosed::kType:
      peer.acknowledgeSoon();
      return base::decodeInto<SenderClosed>(reader, own);
    default:
      return false;
  }
}

bool PeerComms::on(const Connect& message) {
  if (peer.soughtListener() == message.listener) peer.forgetSoughtListener();
  ListenerImpl* listener = device_.findListener(message.listener);
  Receiver* receiver = listener != nullptr ? Receiver::open(device_, *this, message) : nullptr;
  if (receiver != nullptr) listener->onConnecting(*receiver);
  peer.send(Accept{message.sender, receiver != nullptr ? receiver->id() : 0});
  return true;
}

bool PeerComms::on(const Accept& message) {
  if (Sender* sender = find(device_.senders, message.comm)) return sender->on(message);
  if (message.receiver != 0) peer.send(SenderClosed{message.receiver});
  return true;
}

bool PeerComms::on(const Commit& message) {
  Receiver* receiver = find(device_.receivers, message.comm);
  if (receiver == nullptr) return true;
  ListenerImpl* listener = device_.findListener(receiver->listener());
  if (listener == nullptr) return false;
  receiver->onCommitted();
  listener->onCommitted(*receiver);
  return true;
}

bool PeerComms::on(const SenderClosed& message) {
  Receiver* receiver = find(device_.receivers, message.comm);
  if (receiver == nullptr) return true;
  if (receiver->listener() == 0) return receiver->on(message);
  receiver->destroy();
  return true;
}

void PeerComms::tick() {
  waits_.sample();
  const link::Time now = peer.clock().now();
  if (now - creditReturnedAt_ < kCreditInterval) return;
  creditReturnedAt_ = now;
  while (Receiver* receiver = owingCredit.front()) receiver->returnCredit();
}

void PeerComms::service() { Sender::answerPulls(*this); }

bool PeerComms::isSlowToFail() const {
  return comms.find([](const CommBase& comm) { return comm.isSlowToCancel(nullptr); }) != nullptr;
}

void PeerComms::onPeerFailed(const base::SharedFault& fault) {
  device_.deliveries.onPeerFailed(peer, *fault);
  const auto failListener = [&](uint64_t id) {
    if (ListenerImpl* listener = device_.findListener(id)) listener->onPeerFailed(fault);
  };
  failListener(peer.soughtListener());
  device_.receivers.forEach([&](Receiver& receiver) {
    if (!receiver.belongsTo(*this) || receiver.listener() == 0) return;
    failListener(receiver.listener());
    receiver.destroy();
  });
  while (CommBase* comm = comms.front()) comm->onPeerFailed(fault);
}

void PeerComms::measure(stats::Peer& into) const { waits_.measure(into); }

}  // namespace weft::p2p
