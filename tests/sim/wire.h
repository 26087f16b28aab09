#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "sim/endpoint_state.h"
#include "sim/network.h"

namespace weft::sim {

class Region;

struct Posted {
  enum class Kind : uint8_t { Connect, Message, Write, Tagged };

  Kind kind = Kind::Connect;
  fabric::Operation* operation = nullptr;  // null once the sender has its completion
  fabric::WriteTarget target{};
  uint64_t tag = 0;
};

// Moves messages and writes between endpoints, with all the reordering, delay and loss that fabric.h allows. A transfer
// lands piece by piece, each read from the source at the last moment, and then its acknowledgement travels back.
class Wire {
 public:
  using Observer =
      std::function<void(const EndpointState& from, const EndpointState& to, std::span<const std::byte> message)>;

  using DeliveryObserver = std::function<void(size_t fromHost, size_t toHost)>;

  Wire(World& world, Network& network, const Scenario& scenario)
      : world_(world),
        network_(network),
        traits_(scenario.traits),
        quirks_(scenario.quirks),
        openEndpoints_(scenario.hosts.size()) {}

  World& world() { return world_; }
  Network& network() { return network_; }
  [[nodiscard]] const fabric::Traits& traits() const { return traits_; }
  [[nodiscard]] const Quirks& quirks() const { return quirks_; }
  Hazards& hazards() { return hazards_; }

  EndpointState& open(Domain& domain, Link& link, std::span<const fabric::Address> retired);
  void close(EndpointState& endpoint);
  // Closes it, now or as late as the traits allow.
  void destroy(EndpointState& endpoint);
  // See fabric::Domain::holds. With `release`, the endpoints that hold some of them close.
  bool holds(const Domain& domain, std::span<const std::byte> bytes, bool release);
  void closeLateOnes(const Domain& domain);
  void closeAll(size_t host);
  [[nodiscard]] size_t openEndpoints(size_t host) const { return openEndpoints_[host]; }
  [[nodiscard]] bool anyTakesWrites(const Link& link) const;
  [[nodiscard]] const std::deque<EndpointState>& endpoints() const { return endpoints_; }
  // The hosts that this one has posted to, or that have posted to it.
  [[nodiscard]] std::set<size_t> peersOf(size_t host) const;
  EndpointState* find(const fabric::Address& address);

  // Whether the endpoint refuses posts just now, as a provider under back-pressure does.
  bool isBusy(EndpointState& endpoint);
  fabric::PostResult post(EndpointState& from, const fabric::Address& to, std::span<const std::byte> source,
                          const Posted& posted);
  fabric::PostResult postRead(EndpointState& from, const fabric::Address& to, std::span<std::byte> space,
                              const fabric::ReadSource& source, fabric::Operation& operation);
  [[nodiscard]] size_t launched() const { return launched_; }
  [[nodiscard]] size_t readsPosted() const { return readsPosted_; }
  // Shows `observer` each untagged message that is posted.
  void observe(Observer observer) { observer_ = std::move(observer); }

  // Tells `observer` whenever a bulk post completes whose bytes had not been delivered before.
  void observeDeliveries(DeliveryObserver observer) { deliveryObserver_ = std::move(observer); }
  // Runs `action` once, just after the next piece of a bulk transfer to or from this host has landed.
  void triggerOnLanding(size_t host, Action action) { landingTriggers_.emplace(host, std::move(action)); }

  // Checks that nothing under way can still touch a block whose request has just ended.
  void checkNoLateAccess(const Block& block, size_t host);

 private:
  struct Transfer;
  using TransferPtr = std::shared_ptr<Transfer>;

  // One direction of a connection.
  struct Stream {
    const Transfer* blocker = nullptr;  // is above the MTU
    Time blockedSince{};
    std::vector<TransferPtr> behind;
  };

  // Shared by both directions, as in TCP.
  struct Connection {
    enum class State : uint8_t { Down, Connecting, Up };

    State state = State::Down;
    std::optional<Time> blockedSince;
    Time stuckUntil{};
    bool dead = false;  // nothing passes it ever again
    std::array<Stream, 2> streams;
  };

  struct Transfer : Posted {
    size_t id = 0;
    EndpointState* from = nullptr;
    EndpointState* to = nullptr;
    Connection* connection = nullptr;
    std::span<const std::byte> source;
    std::vector<std::byte> copy;
    uint32_t checksum = 0;
    std::optional<uint32_t> packedAs;  // the immediate data of a packed stripe, before any damage
    size_t landed = 0;
    std::byte* destination = nullptr;
    std::byte* intended = nullptr;          // the destination before its address or length was damaged
    size_t excessBytes = 0;                 // by which that length is too large
    fabric::Operation* receiver = nullptr;  // of a tagged transfer, from its first piece to its last
    size_t clearedBytes = 0;                // its next piece, which has waited for a slow link
    bool tookReceive = false;               // of an untagged message: see EndpointState::held
    bool damaged = false;
    bool arrived = false;
    bool givenUp = false;  // its sender has been told that it failed, yet it may still land
    bool failureScheduled = false;
    bool over = false;
    std::list<std::shared_ptr<Transfer>>::iterator place;
  };

  struct Read {
    size_t id = 0;
    EndpointState* from = nullptr;
    EndpointState* to = nullptr;
    fabric::Operation* operation = nullptr;  // null once it is over
    std::span<std::byte> space;
    fabric::ReadSource source;
    size_t landed = 0;
  };
  using ReadPtr = std::shared_ptr<Read>;

  // wire.cc: endpoints and posts
  fabric::Address chooseAddress(const Link& link, std::span<const fabric::Address> retired);
  size_t& pendingPosts(EndpointState& from, const EndpointState& to) const;
  Connection& connectionBetween(const EndpointState& one, const EndpointState& other);
  bool connect(EndpointState& from, EndpointState& to);
  TransferPtr launch(EndpointState& from, EndpointState& to, std::span<const std::byte> source, const Posted& posted);
  fabric::PostResult postMessage(const TransferPtr& transfer);
  [[nodiscard]] uint32_t checksumOf(const Transfer& transfer) const;
  void checkTarget(Transfer& transfer);
  [[nodiscard]] bool canLand(const Transfer& transfer) const;

  // delivery.cc: a transfer from its post to its completion
  void travelAfter(Time delay, const TransferPtr& transfer);
  void travel(const TransferPtr& transfer);
  void onBlocked(const TransferPtr& transfer);
  void onNetworkChange(const TransferPtr& transfer);
  [[nodiscard]] bool passes(const Transfer& transfer) const;
  [[nodiscard]] bool accepts(const Transfer& transfer) const;
  void arrive(const TransferPtr& transfer);
  bool findDestination(Transfer& transfer);
  void landPiece(const TransferPtr& transfer);
  void putBytes(Transfer& transfer, std::span<std::byte> piece);
  void fireLandingTrigger(size_t host);
  void landMessage(const TransferPtr& transfer);
  void finishMessage(const TransferPtr& transfer);
  void acknowledge(Transfer& transfer);
  void report(Transfer& transfer, int error);
  void giveUp(const TransferPtr& transfer, int error);
  void giveUpAfter(Time delay, const TransferPtr& transfer, int error);
  void breakConnection(Connection& connection);
  void end(Transfer& transfer);
  Time jitter();
  Time backOffAfter(Time blocked);

  // gray_delivery.cc. Whatever returns true has taken the transfer over.
  static const Fault* faultOn(const Transfer& transfer, Fault::Kind kind);
  bool strikes(const Transfer& transfer, Fault::Kind kind);
  static Stream& streamOf(const Transfer& transfer);
  bool isHeldUp(const TransferPtr& transfer);
  bool isStoppedByMtu(const TransferPtr& transfer);
  void unblock(Stream& stream);
  void takeReceive(Transfer& transfer);
  void killConnection(Connection& connection);
  void onDeadConnection(const TransferPtr& transfer);
  bool awaitsRetransmission(const TransferPtr& transfer);
  bool awaitsSlowLink(const TransferPtr& transfer);
  void damage(std::span<std::byte> bytes);
  void deliverMaybeDamaged(const Transfer& transfer);
  void maybeDamageHeader(Transfer& transfer, const Region& region);
  void runOver(Transfer& transfer);
  void maybeDamagePiece(Transfer& transfer, std::span<std::byte> piece);

  // reads.cc
  void readAfter(Time delay, const ReadPtr& read);
  void readPiece(const ReadPtr& read);
  void endRead(const ReadPtr& read, int error);

  World& world_;
  Network& network_;
  fabric::Traits traits_;
  Quirks quirks_;
  std::vector<size_t> openEndpoints_;  // by host
  Hazards hazards_;
  Observer observer_;
  DeliveryObserver deliveryObserver_;
  std::set<const std::byte*> deliveredSources_;  // only with that observer
  std::multimap<size_t, Action> landingTriggers_;
  std::deque<EndpointState> endpoints_;
  std::vector<EndpointState*> latestAtAddress_;
  std::deque<Connection> connections_;
  std::map<std::pair<size_t, size_t>, Connection*> latestConnections_;  // by the ids of their endpoints
  std::map<std::pair<const Link*, const Link*>, Time> slowedUntil_;
  std::list<TransferPtr> transfers_;
  std::vector<ReadPtr> reads_;
  std::vector<EndpointState*> closingLate_;
  std::set<size_t> endedHosts_;
  std::set<std::pair<size_t, uint64_t>> tagsSent_;  // with the host that they were for
  size_t readsPosted_ = 0;
  size_t launched_ = 0;
};

}  // namespace weft::sim
