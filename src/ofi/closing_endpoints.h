// Endpoints of efa's own protocol that have been destroyed, and are not closed yet.
//
// fi_close waits for the NIC to finish with the endpoint's packets, and for a peer that is silent that takes until the
// NIC gives up. The device's lock would be held all that time. So such an endpoint stays open, and is polled, until
// closing it will be quick. Many of its packets are efa's own and cannot be seen. It therefore pings each peer that
// they may be for: once the ping has arrived or timed out, so has what was sent before it.
#pragma once

#include <chrono>
#include <cstddef>
#include <list>
#include <memory>
#include <set>
#include <span>

#include "ofi/efa_queue_pair.h"

namespace weft::ofi {

class ClosingEndpoint {
 public:
  // `senders` are the peers that may have sent it tagged messages.
  ClosingEndpoint(std::unique_ptr<EfaQueuePair> pair, const std::multiset<fi_addr_t>& senders);
  ClosingEndpoint(const ClosingEndpoint&) = delete;
  ClosingEndpoint& operator=(const ClosingEndpoint&) = delete;
  ~ClosingEndpoint();

  // Whether fabric::Endpoint promises that it has closed by the time that it is destroyed.
  [[nodiscard]] bool mustCloseNow() const;
  [[nodiscard]] bool holds(std::span<const std::byte> bytes) const;
  // Whether destroying this will be quick. Ask after each poll.
  bool isReady() { return isReady(release().closeWaitsForSends()); }
  // Polls until destroying this is safe, if not quick.
  void finish() noexcept;

 private:
  using Clock = std::chrono::steady_clock;

  [[nodiscard]] const EfaRelease& release() const { return pair_->release(); }
  [[nodiscard]] bool mayHavePartOfAMessage() const {
    return release().crashesOnPartialMessage() && pair_->hasReceivedTagged();
  }
  bool isReady(bool waitsForSends);
  void pingPeers();
  [[nodiscard]] bool isUnderWay(const OpContext& post, bool waitsForSends, bool isStuck) const;

  std::unique_ptr<EfaQueuePair> pair_;
  std::set<fi_addr_t> unpinged_;
  std::set<fi_addr_t> toPingAgain_;  // efa confirms the messages that arrive after the first ping
  std::set<fi_addr_t> unreachable_;
  std::set<fi_addr_t> written_;  // see EfaQueuePair::hasWrittenTo
  bool hasGivenUp_ = false;
  size_t pendingPosts_ = 0;
  Clock::time_point progressAt_ = Clock::now();  // when their number last changed
};

class ClosingEndpoints {
 public:
  ClosingEndpoints() = default;
  ClosingEndpoints(const ClosingEndpoints&) = delete;
  ClosingEndpoints& operator=(const ClosingEndpoints&) = delete;
  ~ClosingEndpoints();

  // Closes it now if that is quick, or has to be.
  void close(std::unique_ptr<EfaQueuePair> pair, const std::multiset<fi_addr_t>& senders) noexcept;
  void closeThoseReady();
  // See fabric::Domain::holds.
  [[nodiscard]] bool holds(std::span<const std::byte> bytes) const;
  // Closes those that hold some of `bytes`, however long it takes.
  void release(std::span<const std::byte> bytes) noexcept;

 private:
  std::list<ClosingEndpoint> closing_;
};

}  // namespace weft::ofi
