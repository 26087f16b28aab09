// Emulates tagged messages on FI_EP_MSG connections. The sender sends a header with the tag and the message's address
// and key. The receiver RDMA-reads the message into the buffer posted with that tag, then acknowledges it.
#pragma once

#include <cstdint>

#include "base/list.h"
#include "base/pool.h"
#include "ofi/connections.h"

namespace weft::ofi {

// Both the sender's request and the receiver's acknowledgement, in which `connection` is 0 and `error` is the outcome.
struct RendezvousHeader {
  uint64_t connection = 0;
  uint64_t sendId = 0;
  uint64_t tag = 0;
  uint64_t address = 0;
  uint64_t key = 0;
  uint32_t bytes = 0;
  int32_t error = 0;
};

class Rendezvous {
 public:
  Rendezvous(CompletionQueue& cq, Connections& connections, size_t nic)
      : cq_(cq), connections_(connections), nic_(nic) {}

  fabric::PostResult send(Connection& connection, const fabric::Buffer& message, uint64_t tag,
                          fabric::Operation& operation);
  void receive(const fabric::Buffer& space, uint64_t tag, fabric::Operation& operation);

  void onHeader(const RendezvousHeader& header);
  // Retries the reads and acknowledgements that were Busy.
  void resume();
  void onClosed(const Connection& connection);
  // Call after all connections have closed.
  void cancelReceives();

 private:
  struct PendingSend : base::Link<> {
    PendingSend(const Connection& over, uint64_t number, fabric::Operation& post)
        : connection(over), sendId(number), operation(post) {}

    const Connection& connection;
    uint64_t sendId;
    fabric::Operation& operation;
  };
  struct PostedRecv final : fabric::Operation, base::Link<> {
    PostedRecv(Rendezvous& rendezvous, const fabric::Buffer& into, uint64_t messageTag, fabric::Operation& post)
        : owner(rendezvous), space(into), tag(messageTag), operation(&post) {}
    void complete(const fabric::Completion& read) override;

    Rendezvous& owner;
    fabric::Buffer space;
    uint64_t tag;
    fabric::Operation* operation;  // null once it has completed, and only the acknowledgement is left to send
    Connection* connection = nullptr;
    RendezvousHeader header;
  };

  void finish(PendingSend& pending, int error);
  void finish(PostedRecv& posted, int error);
  void advance(PostedRecv& posted);
  void abandon(PostedRecv& posted);
  fabric::PostResult read(PostedRecv& posted);

  CompletionQueue& cq_;
  Connections& connections_;
  size_t nic_;
  uint64_t lastSendId_ = 0;
  base::Pool<PendingSend> sendPool_;
  base::Pool<PostedRecv> recvPool_;
  base::List<PendingSend> pendingSends_;
  base::List<PostedRecv> unmatched_;
  base::List<PostedRecv> stalled_;
};

}  // namespace weft::ofi
