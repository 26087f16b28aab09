#include "p2p/peer_comms.h"

#include "p2p/listener_impl.h"
#include "p2p/sender.h"

namespace weft::p2p {
namespace {

// Comms that fall idle must not keep a part of the peer's window for ever.
constexpr link::Time kCreditInterval = std::chrono::milliseconds(100);

template <class Message>
uint64_t addresseeOf(const Message& message) {
  if constexpr (requires { message.id; }) {
    return message.id.comm;
  } else {
    return message.comm;
  }
}

}  // namespace

template <class End>
End* Session::find(const base::IdTable<End>& ends, uint64_t id) const {
  End* end = ends.find(id);
  return end != nullptr && end->belongsTo(partner_) ? end : nullptr;
}

template <class Message, class End>
bool Session::peerAddr(base::Reader& reader, const base::IdTable<End>& ends) {
  return base::decodeInto<Message>(reader, [&](const Message& message) {
    End* end = find(ends, addresseeOf(message));
    if (end == nullptr) return true;
    if constexpr (requires { end->on(message, reader.rest()); }) {
      return end->on(message, reader.rest());
    } else {
      return end->on(message);
    }
  });
}

bool Session::onMessage(uint8_t type, base::Reader& reader) {
  return type == Eager::kType ? peerAddr<Eager>(reader, device_.receivers) : onControlMessage(type, reader);
}

bool Session::onControlMessage(uint8_t type, base::Reader& reader) {
  const auto own = [&](const auto& message) { return this->on(message); };
  switch (type) {
    case Announce::kType:
      return peerAddr<Announce>(reader, device_.receivers);
    case Pulled::kType:
      return peerAddr<Pulled>(reader, device_.receivers);
    case Withdraw::kType:
      return peerAddr<Withdraw>(reader, device_.receivers);
    case Grant::kType:
      return peerAddr<Grant>(reader, device_.senders);
    case Pull::kType:
      return peerAddr<Pull>(reader, device_.senders);
    case Refuse::kType:
      return peerAddr<Refuse>(reader, device_.senders);
    case Credit::kType:
      return peerAddr<Credit>(reader, device_.senders);
    case ReceiverClosed::kType:
      partner_.peer.channel().acknowledgeSoon();
      return peerAddr<ReceiverClosed>(reader, device_.senders);
    case Connect::kType:
      return base::decodeInto<Connect>(reader, own);
    case Accept::kType:
      return base::decodeInto<Accept>(reader, own);
    case Commit::kType:
      return base::decodeInto<Commit>(reader, own);
    case SenderClosed::kType:
      partner_.peer.channel().acknowledgeSoon();
      return base::decodeInto<SenderClosed>(reader, own);
    default:
      return type >= kFirstMoverType && partner_.mover->onMessage(type, reader);
  }
}

bool Session::on(const Connect& message) {
  if (partner_.peer.soughtListener() == message.listener) partner_.peer.forgetSoughtListener();
  ListenerImpl* listener = findListener(device_, message.listener);
  Receiver* receiver = listener != nullptr ? Receiver::open(device_, pools_, partner_, message) : nullptr;
  if (receiver != nullptr) listener->onConnecting(*receiver);
  partner_.peer.channel().send(Accept{message.sender, receiver != nullptr ? receiver->id() : 0});
  return true;
}

bool Session::on(const Accept& message) {
  if (Sender* sender = find(device_.senders, message.comm)) return sender->on(message);
  if (message.receiver != 0) partner_.peer.channel().send(SenderClosed{message.receiver});
  return true;
}

bool Session::on(const Commit& message) {
  Receiver* receiver = find(device_.receivers, message.comm);
  if (receiver == nullptr) return true;
  ListenerImpl* listener = findListener(device_, receiver->listener());
  if (listener == nullptr) return false;
  receiver->onCommitted();
  listener->onCommitted(*receiver);
  return true;
}

bool Session::on(const SenderClosed& message) {
  Receiver* receiver = find(device_.receivers, message.comm);
  if (receiver == nullptr) return true;
  if (receiver->listener() == 0) return receiver->on(message);
  receiver->dispose();
  return true;
}

void Session::tick() {
  const link::Time now = partner_.peer.device().now();
  if (now - creditReturnedAt_ < kCreditInterval) return;
  creditReturnedAt_ = now;
  while (Receiver* receiver = partner_.owingCredit.front()) receiver->returnCredit();
}

void Session::service() {
  Sender::answerPulls(partner_);
  partner_.mover->service();
}

void Session::onFailed(Error error) {
  const SharedFault& fault = fault_;
  *fault = Fault(std::move(error));
  device_.deliveries.onPeerFailed(partner_.peer, *fault);
  const auto disappoint = [&](uint64_t nonce) {
    if (ListenerImpl* listener = findListener(device_, nonce)) listener->onPeerFailed(fault);
  };
  disappoint(partner_.peer.soughtListener());
  device_.receivers.forEach([&](Receiver& receiver) {
    if (!receiver.belongsTo(partner_) || receiver.listener() == 0) return;
    disappoint(receiver.listener());
    receiver.dispose();
  });
  while (CommBase* comm = partner_.comms.front()) comm->onPeerFailed(fault);
}

}  // namespace weft::p2p
