#pragma once

#include <cstddef>
#include <cstdint>

#include "p2p/device_comms.h"

namespace weft::p2p {

struct OfPeer;
struct OwingCredit;

// What the comms to one peer share. It hands each of the peer's messages to the comm that it names, and drops those for
// a comm that has closed.
class PeerComms final : public link::PeerClient {
 public:
  PeerComms(link::Peer& of, DeviceComms& device, BulkClients clients) : peer(of), bulk(clients), device_(device) {}

  link::Peer& peer;
  const BulkClients bulk;
  base::List<CommBase, OfPeer> comms;
  base::List<Receiver, OwingCredit> owingCredit;
  base::List<Send, WasPulled> pulled;
  size_t eagerCost = 0;  // of our messages that may be waiting there

 private:
  [[gnu::flatten]] bool onMessage(uint8_t type, base::Reader& reader) override;
  void tick() override;
  void service() override;
  [[nodiscard]] bool isSlowToFail() const override;
  void onPeerFailed(const base::SharedFault& fault) override;
  void measure(stats::Peer& into) const override;

  template <class Message, class End>
  bool forward(base::Reader& reader, const base::IdTable<End>& ends);
  template <class End>
  End* find(const base::IdTable<End>& ends, uint64_t id) const;

  [[gnu::noinline]] bool onOtherMessage(uint8_t type, base::Reader& reader);
  bool on(const Connect& message);
  bool on(const Accept& message);
  bool on(const Commit& message);
  bool on(const SenderClosed& message);

  DeviceComms& device_;
  link::Time creditReturnedAt_{};
  WaitMeter waits_{*this, device_.waits, device_.engine.now(), device_.engine.setup().peerTimeout};
};

}  // namespace weft::p2p
