#include "ofi/rendezvous.h"

#include <rdma/fi_rma.h>

#include "ofi/region.h"

namespace weft::ofi {

using fabric::PostResult;

PostResult Rendezvous::send(Connection& connection, const fabric::Buffer& message, uint64_t tag,
                            fabric::Operation& operation) {
  Note note{.connection = connection.name,
            .ticket = ++lastTicket_,
            .tag = tag,
            .address = reinterpret_cast<uintptr_t>(message.data),
            .key = message.region != nullptr ? message.region->key(nic_) : 0,
            .bytes = static_cast<uint32_t>(message.bytes)};
  const PostResult posting = sendCopy(engine_, connection, &note, sizeof note);
  if (posting != PostResult::Finished) return posting;
  offered_.pushBack(offeredPool_.make(connection, note.ticket, operation));
  return PostResult::Pending;
}

void Rendezvous::receive(const fabric::Buffer& space, uint64_t tag, fabric::Operation& operation) {
  unmatched_.pushBack(wantedPool_.make(*this, space, tag, operation));
}

void Rendezvous::onNote(const Note& note) {
  if (note.connection == 0) {
    Offered* offered = offered_.find([&](const Offered& it) { return it.ticket == note.ticket; });
    if (offered != nullptr) finish(*offered, note.error != 0 ? EREMOTEIO : 0);
    return;
  }
  Connection* connection = connections_.accepted(note.connection);
  if (connection == nullptr) return;
  Wanted* wanted = unmatched_.find([&](const Wanted& it) { return it.tag == note.tag; });
  if (wanted == nullptr) {
    connection->sawError = true;  // closing it fails the send
    return;
  }
  wanted->unlink();
  wanted->connection = connection;
  wanted->note = note;
  if (note.bytes == 0 || note.bytes > wanted->space.bytes) finish(*wanted, note.bytes == 0 ? 0 : EMSGSIZE);
  advance(*wanted);
}

void Rendezvous::advance(Wanted& wanted) {
  Connection& connection = *wanted.connection;
  Note answer{.ticket = wanted.note.ticket, .error = wanted.note.error};
  PostResult posting = PostResult::Failed;
  if (connection.isUsable()) {
    posting = wanted.operation != nullptr ? read(wanted) : sendCopy(engine_, connection, &answer, sizeof answer);
  }
  if (posting == PostResult::Busy) return stalled_.pushFront(wanted);
  if (posting == PostResult::Failed) connection.sawError = true;
  if (posting != PostResult::Pending) abandon(wanted);
}

PostResult Rendezvous::read(Wanted& wanted) {
  if (!engine_.hasRoom()) return PostResult::Busy;
  return engine_.post(
      *wanted.connection, wanted,
      [&](Context* context) {
        return fi_read(wanted.connection->handle.get(), wanted.space.data, wanted.note.bytes,
                       Region::descriptorOf(wanted.space, nic_), 0, wanted.note.address, wanted.note.key, context);
      },
      Outcome::KeptHere);
}

void Rendezvous::Wanted::complete(const fabric::Completion& read) {
  owner.finish(*this, read.error);
  owner.advance(*this);
}

void Rendezvous::resume() {
  while (Wanted* wanted = stalled_.back()) {
    wanted->unlink();
    const Wanted* newest = stalled_.front();
    advance(*wanted);
    if (stalled_.front() != newest) return;  // it has stalled again, and gone to the other end
  }
}

void Rendezvous::finish(Offered& offered, int error) {
  engine_.report({&offered.operation, 0, error});
  offeredPool_.destroy(offered);
}

void Rendezvous::finish(Wanted& wanted, int error) {
  wanted.note.error = error;
  engine_.report({std::exchange(wanted.operation, nullptr), wanted.note.bytes, error});
}

void Rendezvous::abandon(Wanted& wanted) {
  if (wanted.operation != nullptr) finish(wanted, ECANCELED);
  wantedPool_.destroy(wanted);
}

void Rendezvous::onClosed(const Connection& connection) {
  for (Offered* offered = offered_.front(); offered != nullptr;) {
    Offered& current = *std::exchange(offered, offered_.after(*offered));
    if (&current.connection == &connection) finish(current, ECANCELED);
  }
  while (Wanted* wanted = stalled_.find([&](const Wanted& it) { return it.connection == &connection; })) {
    abandon(*wanted);
  }
}

void Rendezvous::cancelReceives() {
  while (Wanted* wanted = unmatched_.front()) abandon(*wanted);
}

}  // namespace weft::ofi
