#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <span>

#include "base/list.h"
#include "fabric/fabric.h"
#include "link/packet.h"
#include "link/timing.h"

namespace weft::link {

class ControlEndpoint;

// An endpoint that control packets are sent from. It closes when the last ControlPath lets go of it.
struct TxEndpoint {
  std::unique_ptr<fabric::Endpoint> endpoint;
  uint64_t packetsTaken = 0;
  // Since then it has taken no packet, for any peer. Heartbeats for dead rails do not count: they take each place that
  // becomes free in its queue, and hold it until they time out.
  std::optional<Time> refusingSince{};
  bool hasLostAPeer = false;  // it has said that it will not reach one, as efa does once it has lost a packet for it
};

// How many receive buffers the control endpoint of one of a device's NICs needs.
size_t receiveBuffersFor(const fabric::Traits& traits, std::span<const fabric::Nic> nics, size_t nic,
                         size_t packetBytes, size_t peers);

// A receive buffer of a control endpoint. When a packet arrives in it, it waits in a list for the progress engine.
struct PostedPacket final : fabric::Operation, base::Link<> {
  PostedPacket(ControlEndpoint& endpoint, Packet& memory) : owner(endpoint), space(memory) {}
  void complete(const fabric::Completion& completion) override;

  ControlEndpoint& owner;
  Packet& space;
  size_t bytes = 0;     // of the packet that has arrived
  uint64_t serial = 0;  // numbers the current endpoint's receives; zero unless it is posted there
  bool isOld = false;   // its endpoint has been replaced
};

// Where all peers' control packets reach one NIC. It receives only into our own buffers, so it never has to be fenced.
//
// A TCP connection that dies in silence keeps its descriptor, and in mid-packet a receive buffer too, until its
// endpoint closes. So after a fault a new endpoint takes this one's place, and the old one closes once the peers have
// moved.
class ControlEndpoint {
 public:
  ControlEndpoint(std::unique_ptr<fabric::Endpoint> endpoint, size_t nic, PacketPool& packets, size_t packetBytes,
                  base::List<PostedPacket>& arrived);

  // Posts its usual number of buffers. False if memory ran out.
  bool open(size_t buffers);
  // Raises that number, as far as memory allows.
  void growTo(size_t buffers);
  [[nodiscard]] size_t nic() const { return nic_; }

  // What this NIC's packets are sent from: at first this endpoint itself.
  [[nodiscard]] const std::shared_ptr<TxEndpoint>& tx() const { return tx_; }
  void replaceTx(std::unique_ptr<fabric::Endpoint> endpoint);

  // For a buffer whose packet has been handled.
  void repost(PostedPacket& buffer);
  // Posts the buffers that the endpoint refused or failed earlier, and closes the old endpoint when its time is up.
  [[gnu::noinline]] void tick(Time now);

  // Notices a connection that has died in mid-packet, by a buffer that later ones have long overtaken.
  void watchBuffers(Time now);
  // A connection may have died on it. It gets another buffer for the one that this may hold.
  void noteDeadConnection(Time now);
  // With `patient`, only if it cannot wait much longer.
  [[nodiscard]] bool isDueForReplacement(Time now, bool patient) const;
  [[nodiscard]] bool keepsOldEndpoint() const { return old_ != nullptr; }
  void postponeReplacement(Time now) { deadConnectionsSince_ = now; }
  // Every ControlPath must let go of the old endpoint next. That still receives until `closeOldAt`.
  void replace(std::unique_ptr<fabric::Endpoint> endpoint, Time closeOldAt);

 private:
  friend struct PostedPacket;

  bool addBuffers(size_t count);
  bool post(PostedPacket& buffer);
  [[gnu::noinline]] void postOld(PostedPacket& buffer);
  [[gnu::noinline]] void replenish();

  size_t nic_;
  PacketPool& packets_;
  size_t packetBytes_;
  base::List<PostedPacket>& arrived_;
  base::List<PostedPacket> unposted_;
  std::list<PostedPacket> buffers_;
  size_t usualBuffers_ = 0;
  uint64_t posts_ = 0;
  uint64_t latestFilled_ = 0;  // the highest serial number of a receive that has completed
  uint64_t filledAtLastLook_ = 0;
  Time nextLookAt_{};
  std::optional<Time> deadConnectionsSince_;
  std::shared_ptr<TxEndpoint> own_;
  std::shared_ptr<TxEndpoint> tx_ = own_;
  std::shared_ptr<TxEndpoint> old_;
  Time closeOldAt_{};
};

}  // namespace weft::link
