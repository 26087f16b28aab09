#include "ofi/rendezvous.h"

#include <rdma/fi_rma.h>

#include "ofi/region.h"

namespace weft::ofi {

using fabric::PostResult;

PostResult Rendezvous::send(Connection& connection, const fabric::Buffer& message, uint64_t tag,
                            fabric::Operation& operation) {
  RendezvousHeader header{.connection = connection.id,
                          .sendId = ++lastSendId_,
                          .tag = tag,
                          .address = reinterpret_cast<uintptr_t>(message.data),
                          .key = message.region != nullptr ? message.region->key(nic_) : 0,
                          .bytes = static_cast<uint32_t>(message.bytes)};
  const PostResult result = sendCopy(cq_, connection, &header, sizeof header);
  if (result != PostResult::Finished) return result;
  pendingSends_.pushBack(sendPool_.make(connection, header.sendId, operation));
  return PostResult::Pending;
}

void Rendezvous::receive(const fabric::Buffer& space, uint64_t tag, fabric::Operation& operation) {
  unmatched_.pushBack(recvPool_.make(*this, space, tag, operation));
}

void Rendezvous::onHeader(const RendezvousHeader& header) {
  if (header.connection == 0) {
    PendingSend* pending = pendingSends_.find([&](const PendingSend& it) { return it.sendId == header.sendId; });
    if (pending != nullptr) finish(*pending, header.error != 0 ? EREMOTEIO : 0);
    return;
  }
  Connection* connection = connections_.accepted(header.connection);
  if (connection == nullptr) return;
  PostedRecv* posted = unmatched_.find([&](const PostedRecv& it) { return it.tag == header.tag; });
  if (posted == nullptr) {
    connection->sawError = true;  // closing it fails the send
    return;
  }
  posted->unlink();
  posted->connection = connection;
  posted->header = header;
  if (header.bytes == 0 || header.bytes > posted->space.bytes) finish(*posted, header.bytes == 0 ? 0 : EMSGSIZE);
  advance(*posted);
}

void Rendezvous::advance(PostedRecv& posted) {
  Connection& connection = *posted.connection;
  RendezvousHeader ack{.sendId = posted.header.sendId, .error = posted.header.error};
  PostResult result = PostResult::Failed;
  if (connection.isUsable()) {
    result = posted.operation != nullptr ? read(posted) : sendCopy(cq_, connection, &ack, sizeof ack);
  }
  if (result == PostResult::Busy) return stalled_.pushFront(posted);
  if (result == PostResult::Failed) connection.sawError = true;
  if (result != PostResult::Pending) abandon(posted);
}

PostResult Rendezvous::read(PostedRecv& posted) {
  if (!cq_.hasRoom()) return PostResult::Busy;
  return cq_.post(
      *posted.connection, posted,
      [&](OpContext* context) {
        return fi_read(posted.connection->handle.get(), posted.space.data, posted.header.bytes,
                       Region::descriptorOf(posted.space, nic_), 0, posted.header.address, posted.header.key, context);
      },
      CompleteBy::Queue);
}

void Rendezvous::PostedRecv::complete(const fabric::Completion& read) {
  owner.finish(*this, read.error);
  owner.advance(*this);
}

void Rendezvous::resume() {
  while (PostedRecv* posted = stalled_.back()) {
    posted->unlink();
    const PostedRecv* newest = stalled_.front();
    advance(*posted);
    if (stalled_.front() != newest) return;  // Busy again, and back in the list
  }
}

void Rendezvous::finish(PendingSend& pending, int error) {
  cq_.report({&pending.operation, 0, error});
  sendPool_.destroy(pending);
}

void Rendezvous::finish(PostedRecv& posted, int error) {
  posted.header.error = error;
  cq_.report({std::exchange(posted.operation, nullptr), posted.header.bytes, error});
}

void Rendezvous::abandon(PostedRecv& posted) {
  if (posted.operation != nullptr) finish(posted, ECANCELED);
  recvPool_.destroy(posted);
}

void Rendezvous::onClosed(const Connection& connection) {
  for (PendingSend* pending = pendingSends_.front(); pending != nullptr;) {
    PendingSend& current = *std::exchange(pending, pendingSends_.after(*pending));
    if (&current.connection == &connection) finish(current, ECANCELED);
  }
  while (PostedRecv* posted = stalled_.find([&](const PostedRecv& it) { return it.connection == &connection; })) {
    abandon(*posted);
  }
}

void Rendezvous::cancelReceives() {
  while (PostedRecv* posted = unmatched_.front()) abandon(*posted);
}

}  // namespace weft::ofi
