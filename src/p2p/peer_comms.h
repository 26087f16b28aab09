#pragma once

#include <cstdint>

#include "p2p/device_comms.h"
#include "p2p/receiver.h"

namespace weft::p2p {

// Hands each of one peer's messages to the comm that it names. Messages for a comm that has closed are dropped.
class Session final : public link::Session {
 public:
  Session(DeviceComms& device, ReceivePools& pools, link::Peer& peer, Protocol& protocol)
      : device_(device), pools_(pools), partner_{peer, protocol.moverFor(peer)} {}

  [[nodiscard]] Partner& partner() { return partner_; }

  [[gnu::flatten]] bool onMessage(uint8_t type, base::Reader& reader) override;
  void tick() override;
  void service() override;
  void onFailed(Error error) override;
  void measure(stats::Peer& into) const override;

 private:
  template <class Message, class End>
  bool peerAddr(base::Reader& reader, const base::IdTable<End>& ends);
  template <class End>
  End* find(const base::IdTable<End>& ends, uint64_t id) const;

  [[gnu::noinline]] bool onControlMessage(uint8_t type, base::Reader& reader);
  bool on(const Connect& message);
  bool on(const Accept& message);
  bool on(const Commit& message);
  bool on(const SenderClosed& message);

  DeviceComms& device_;
  ReceivePools& pools_;
  Partner partner_;
  link::Time creditReturnedAt_{};
  SharedFault fault_ = makeFault({});  // made ahead, since the peer may fail for lack of memory
};

}  // namespace weft::p2p
