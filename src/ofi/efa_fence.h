// Tells when an endpoint of efa's own protocol that takes writes can close without waiting for the NIC.
//
// fi_close waits for the endpoint's own packets, which cannot be seen: a handshake for each new writer, and a receipt
// for each emulated write. So it pings the writer after them. Once the ping has arrived or timed out, so have they.
#pragma once

#include <rdma/fabric.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>

#include "fabric/fabric.h"

namespace weft::ofi {

// A stopped peer whose buffers are full refuses packets for ever. This must be longer than the NIC tries a silent peer.
inline constexpr std::chrono::seconds kEfaGiveUpAfter{60};

class EfaFence {
 public:
  using Ping = std::function<fabric::PostResult(fi_addr_t, fabric::Operation&)>;

  EfaFence(Ping ping, bool writesAreEmulated) : ping_(std::move(ping)), writesAreEmulated_(writesAreEmulated) {}

  void addWriter(fi_addr_t peer);
  void markKnownTo(fi_addr_t peer);
  void removeWriter(fi_addr_t peer);
  void progress() {
    if (hasPingsDue_) postPings();
  }
  // Posts no more pings.
  void stop() { hasPingsDue_ = false; }
  // See fabric::Endpoint::isQuickToClose.
  bool isQuick();

 private:
  using Clock = std::chrono::steady_clock;

  struct Writer final : fabric::Operation {
    void complete(const fabric::Completion& completion) override;

    size_t lanes = 0;
    int pingsDue = 0;
    size_t pingsAllowed = SIZE_MAX;
    bool knowsUs = false;
    bool wasAskedFor = false;  // by isQuick, since it was added
    bool isPinged = false;     // a ping is pending
    bool knewUsAtPing = false;
    bool isSilent = false;
    Clock::time_point pingedAt{};  // when the last ping was posted, or has ended
  };

  void postPings();

  Ping ping_;
  bool writesAreEmulated_;
  bool hasPingsDue_ = false;
  Clock::time_point askedAt_{};
  std::map<fi_addr_t, Writer> writers_;
};

}  // namespace weft::ofi
