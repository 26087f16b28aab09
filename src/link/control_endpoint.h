#pragma once

#include <cstddef>
#include <deque>
#include <memory>
#include <optional>

#include "base/list.h"
#include "fabric/fabric.h"
#include "link/packet.h"
#include "link/timing.h"

namespace weft::link {

class ControlEndpoint;

// An endpoint that control packets are sent from. It closes when the last ControlPath lets go of it.
struct TxEndpoint {
  std::unique_ptr<fabric::Endpoint> endpoint;
  bool hasTakenAPacket = false;
  // Since then it has taken no packet, for any peer. Heartbeats for dead rails do not count: they take each place that
  // becomes free in its queue, and hold it until they time out.
  std::optional<Time> refusingSince{};
};

// A receive buffer of a control endpoint. When a packet arrives in it, it waits in a list for the progress engine.
struct PostedPacket final : fabric::Operation, base::Link<> {
  PostedPacket(ControlEndpoint& endpoint, const fabric::Buffer& buffer) : owner(endpoint), space(buffer) {}
  void complete(const fabric::Completion& completion) override;

  ControlEndpoint& owner;
  fabric::Buffer space;
  size_t bytes = 0;  // of the packet that has arrived
};

// Where all peers' control packets reach one NIC. It receives only into our own buffers, so it never has to be fenced,
// and its address stays good for as long as the device lives.
class ControlEndpoint {
 public:
  ControlEndpoint(std::unique_ptr<fabric::Endpoint> endpoint, PacketPool& packets, size_t packetBytes,
                  base::List<PostedPacket>& arrived);

  // What this NIC's packets are sent from: at first this endpoint itself.
  [[nodiscard]] const std::shared_ptr<TxEndpoint>& tx() const { return tx_; }
  void replaceTx(std::unique_ptr<fabric::Endpoint> endpoint);

  // False if memory ran out.
  bool addBuffers(size_t count);
  // For a buffer whose packet has been handled.
  void repost(PostedPacket& buffer);
  // Posts the buffers that the endpoint refused or failed earlier.
  [[gnu::noinline]] void replenish();

 private:
  friend struct PostedPacket;

  bool post(PostedPacket& buffer);

  PacketPool& packets_;
  size_t packetBytes_;
  base::List<PostedPacket>& arrived_;
  base::List<PostedPacket> unposted_;
  std::deque<PostedPacket> buffers_;
  std::shared_ptr<TxEndpoint> own_;
  std::shared_ptr<TxEndpoint> tx_ = own_;
};

}  // namespace weft::link
