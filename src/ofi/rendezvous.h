// Tagged messages on connections, which have no tags. The sender says where a message lies, the receiver reads it
// into the buffer with that tag, and answers. No byte of it passes through the CPU.
#pragma once

#include <cstdint>
#include <span>

#include "base/list.h"
#include "base/pool.h"
#include "ofi/connections.h"

namespace weft::ofi {

// Goes both ways. Only the sender's names a connection, and only the answer has an error.
struct Note {
  uint64_t connection = 0;
  uint64_t ticket = 0;
  uint64_t tag = 0;
  uint64_t address = 0;
  uint64_t key = 0;
  uint32_t bytes = 0;
  int32_t error = 0;
};

class Rendezvous {
 public:
  Rendezvous(Engine& engine, Connections& connections, size_t nic)
      : engine_(engine), connections_(connections), nic_(nic) {}

  fabric::PostResult send(Connection& connection, const fabric::Buffer& message, uint64_t tag,
                          fabric::Operation& operation);
  void receive(const fabric::Buffer& space, uint64_t tag, fabric::Operation& operation);

  void onNote(const Note& note);
  // Goes on with what found its connection full.
  void resume();
  void onClosed(const Connection& connection);
  // Comes after all connections have closed.
  void cancelReceives();

 private:
  struct Offered : base::Link<> {
    Offered(const Connection& over, uint64_t number, fabric::Operation& post)
        : connection(over), ticket(number), operation(post) {}

    const Connection& connection;
    uint64_t ticket;
    fabric::Operation& operation;
  };
  struct Wanted final : fabric::Operation, base::Link<> {
    Wanted(Rendezvous& rendezvous, const fabric::Buffer& into, uint64_t wantedTag, fabric::Operation& post)
        : owner(rendezvous), space(into), tag(wantedTag), operation(&post) {}
    void complete(const fabric::Completion& read) override;

    Rendezvous& owner;
    fabric::Buffer space;
    uint64_t tag;
    fabric::Operation* operation;  // null once it has completed, and only the answer is owed
    Connection* connection = nullptr;
    Note note;
  };

  void finish(Offered& offered, int error);
  void finish(Wanted& wanted, int error);
  void advance(Wanted& wanted);
  void abandon(Wanted& wanted);
  fabric::PostResult read(Wanted& wanted);

  Engine& engine_;
  Connections& connections_;
  size_t nic_;
  uint64_t lastTicket_ = 0;
  base::Pool<Offered> offeredPool_;
  base::Pool<Wanted> wantedPool_;
  base::List<Offered> offered_;
  base::List<Wanted> unmatched_;
  base::List<Wanted> stalled_;
};

}  // namespace weft::ofi
