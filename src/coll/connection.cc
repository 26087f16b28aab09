#include "coll/connection.h"

#include <algorithm>

namespace weft::coll {

Connection::Connection(Transport& transport, size_t controlBytes) : transport_(transport), controlBytes_(controlBytes) {
  if (auto buffer = p2p::RegisteredBuffer::make(transport, 2 * controlBytes)) {
    controlBuffers_ = std::move(*buffer);
  } else {
    setError(std::move(buffer.error()));
  }
}

Connection::~Connection() {
  closeSend();
  if (in_ != nullptr) in_->close();
}

void Connection::connect(const Handle& to, const Hello& hello) {
  if (!controlBuffers_) return;
  connectingTo_ = to;
  controlQueue_.push_back(encode(Hello::kType, hello));
}

void Connection::attach(RecvComm& in) {
  if (in_ != nullptr || !controlBuffers_) return in.close();
  in_ = &in;
  postControlReceive();  // at once, since a large control message is not sent until its receive is posted
}

void Connection::progress() {
  if (connectingTo_) {
    const Status status = transport_.connect(this, *connectingTo_, out_);
    if (status != Status::Ok) setError({status, "cannot connect; an earlier warning there says why"});
    if (status != Status::Ok || out_ != nullptr) connectingTo_.reset();
    if (out_ != nullptr) out_->makePassive();
  }
  if (out_ == nullptr && !connectingTo_) controlQueue_.clear();
  if (out_ == nullptr) return;
  while (test(controlSend_) != TransferState::Pending && !controlQueue_.empty()) {
    const std::vector<std::byte>& message = controlQueue_.front();
    const Extent source = controlBuffers_->at(0, std::min(message.size(), controlBytes_));
    std::copy_n(message.begin(), source.bytes, source.data);
    controlSend_ = send(kControlTag, source);
    controlQueue_.pop_front();
  }
  // Until the receive comm is attached, no request would show that the other end has closed.
  if (in_ == nullptr && out_->hasEnded()) setError(out_->lastError());
}

void Connection::setError(Error error) {
  if (!error_) error_ = std::move(error);
}

std::optional<std::span<const std::byte>> Connection::receiveControl() {
  if (in_ == nullptr) return std::nullopt;
  if (controlReceive_.state == TransferState::Done) postControlReceive();
  int size = 0;
  if (test(controlReceive_, &size) != TransferState::Done) return std::nullopt;
  return std::span<const std::byte>(controlBuffers_->at(controlBytes_, 0).data, static_cast<size_t>(size));
}

void Connection::postControlReceive() {
  const Extent space = controlBuffers_->at(controlBytes_, controlBytes_);
  const ReceiveBuffer buffer{space.data, space.bytes, kControlTag, space.registration};
  controlReceive_ = receive({&buffer, 1});
}

bool Connection::drain() {
  progress();
  while (receiveControl()) continue;
  return controlQueue_.empty() && controlSend_.state != TransferState::Pending;
}

bool Connection::shutDown() {
  if (!drain()) return false;
  closeSend();
  return in_ == nullptr || controlReceive_.state == TransferState::Failed;
}

void Connection::closeSend() {
  if (std::exchange(connectingTo_, std::nullopt)) transport_.release(this);
  if (out_ != nullptr) std::exchange(out_, nullptr)->close();
  controlQueue_.clear();
  controlSend_ = {};
}

Transfer Connection::send(Tag tag, const Extent& source) {
  Request* request = nullptr;
  const Status status = out_->send({source.data, source.bytes, tag, source.registration}, request);
  return track(*out_, status, request);
}

Transfer Connection::receive(std::span<const ReceiveBuffer> buffers) {
  Request* request = nullptr;
  const Status status = in_->receive(buffers, request);
  return track(*in_, status, request);
}

Transfer Connection::track(Comm& comm, Status status, Request* request) {
  static_assert(kMaxSlots + 1 <= kMaxReceives, "so that a comm is never full");
  if (request != nullptr) return {TransferState::Pending, request, &comm};
  setError(status != Status::Ok ? comm.lastError() : Error{Status::InternalError, "a comm is full"});
  return {TransferState::Failed};
}

TransferState Connection::test(Transfer& transfer, int* sizes) {
  if (transfer.state != TransferState::Pending) return transfer.state;
  bool done = false;
  if (transfer.request->test(done, sizes) != Status::Ok) {
    setError(transfer.comm->lastError());
    transfer.state = TransferState::Failed;
  } else if (done) {
    transfer.state = TransferState::Done;
  }
  return transfer.state;
}

}  // namespace weft::coll
