#include "link/bootstrap/connection.h"

#include <algorithm>
#include <new>
#include <utility>

#include "base/text.h"

namespace weft::link {
namespace {

constexpr Time kHeadStart = 100ms;  // of the likeliest path, which nearly always works
constexpr Time kReconnectInterval = 1500ms;
constexpr size_t kMostSockets = 2 * fabric::kMaxNics + 4;  // one round on all paths, and a few

}  // namespace

BootstrapConnection::~BootstrapConnection() {
  closeAttempts();
  for (const fabric::SocketId socket : sockets_) close(socket);
}

void BootstrapConnection::setTarget(const IpAddresses& addresses, uint16_t port, std::vector<std::byte> hello) {
  addresses_.clear();
  for (const base::IpAddress& address : addresses) {
    if (std::find(addresses_.begin(), addresses_.end(), address) == addresses_.end()) addresses_.push_back(address);
  }
  port_ = port;
  hello_ = std::move(hello);
}

void BootstrapConnection::tick(bool socketsMayBeDead, bool savesDescriptors) {
  if ((!sockets_.empty() && !socketsMayBeDead) || device_.now() < nextRoundAt_ || addresses_.empty()) return;
  if (rounds_ == 0) {
    connectOnLikeliestPath();
  } else {
    if (rounds_ > 1) closeAttempts();
    savesDescriptors ? connectOnTwoPaths() : connectOnAllPaths();
  }
  nextRoundAt_ = device_.now() + (rounds_++ == 0 ? kHeadStart : kReconnectInterval);
}

void BootstrapConnection::connectOnLikeliestPath() {
  const Dial dial = reached_.value_or(plan().likeliest());
  connect(dial.from, dial.to);
}

void BootstrapConnection::connectOnAllPaths() {
  for (const Dial& dial : plan().all(rounds_ - 1)) connect(dial.from, dial.to);
}

// The likeliest, and each of the others in turn.
void BootstrapConnection::connectOnTwoPaths() {
  if (attempts_.empty()) connectOnLikeliestPath();
  const std::vector<Dial> dials = plan().all(rounds_ / plan().all(0).size());
  const Dial& dial = dials[rounds_ % dials.size()];
  connect(dial.from, dial.to);
}

bool BootstrapConnection::refusedWhereLikely() const {
  return std::ranges::all_of(plan().likelyAddresses(), [&](const base::IpAddress& address) {
    return std::ranges::find(refusing_, address) != refusing_.end();
  });
}

bool BootstrapConnection::isLikely(const base::IpAddress& address) const {
  return std::ranges::count(plan().likelyAddresses(), address) > 0;
}

void BootstrapConnection::connect(std::optional<size_t> from, const base::IpAddress& to) {
  attempts_.reserve(attempts_.size() + 1);
  const fabric::SocketId socket = device_.setup.bootstrap->connect(from, to, port_, hello_);
  try {
    device_.socketOwners[socket] = cookie_;
  } catch (const std::bad_alloc&) {
    close(socket);
    throw;
  }
  attempts_.push_back({socket, {from, to}});
}

// An entry in socketOwners must not outlive its peer, even if an allocation fails. So the socket is listed first.
void BootstrapConnection::adopt(fabric::SocketId socket) {
  sockets_.push_back(socket);
  device_.socketOwners[socket] = cookie_;
  // The side that connects closes the sockets that it does not need, so only those that died in silence pile up.
  if (sockets_.size() <= kMostSockets) return;
  close(sockets_.front());
  sockets_.erase(sockets_.begin());
}

void BootstrapConnection::onAccepted(fabric::SocketId socket) {
  const auto accepted = std::ranges::find(attempts_, socket, &Attempt::socket);
  reached_ = accepted->dial;
  sockets_.reserve(sockets_.size() + 1);
  attempts_.erase(accepted);
  closeAttempts();
  if (ownSocket_ && std::erase(sockets_, *ownSocket_) > 0) close(*ownSocket_);
  ownSocket_ = socket;
  adopt(socket);
  rounds_ = 0;
  nextRoundAt_ = device_.now() + kReconnectInterval;
  refusing_.clear();
}

std::optional<base::IpAddress> BootstrapConnection::onRefused(fabric::SocketId socket) {
  const std::optional<base::IpAddress> address = onLost(socket, 0);
  if (address && std::find(refusing_.begin(), refusing_.end(), *address) == refusing_.end()) {
    refusing_.push_back(*address);
  }
  return address;
}

std::optional<base::IpAddress> BootstrapConnection::onLost(fabric::SocketId socket, int error) {
  close(socket);
  if (std::erase(sockets_, socket) > 0 && sockets_.empty()) {
    rounds_ = 0;
    closedByPeer_ = error == 0;
    nextRoundAt_ = std::min(nextRoundAt_, device_.now() + (closedByPeer_ ? Time{} : kHeadStart));
  }
  const auto lost = std::ranges::find(attempts_, socket, &Attempt::socket);
  if (lost == attempts_.end()) return std::nullopt;
  const base::IpAddress address = lost->dial.to;
  attempts_.erase(lost);
  if (error != 0) lastError_ = error;
  if (rounds_ == 1) nextRoundAt_ = {};
  return address;
}

bool BootstrapConnection::isAttempt(fabric::SocketId socket) const {
  return std::ranges::find(attempts_, socket, &Attempt::socket) != attempts_.end();
}

std::string BootstrapConnection::describeAttempts() const {
  std::vector<std::string> targets;
  targets.reserve(addresses_.size());
  for (const base::IpAddress& address : addresses_) targets.push_back(address.text());
  std::vector<std::string> sources;
  for (const fabric::Nic& nic : device_.setup.bootstrap->interfaces()) sources.push_back(nic.name);
  return base::format("TCP port {} at {} from {}{}", port_, base::join(targets), base::join(sources),
                      lastError_ != 0 ? ": " + base::explainErrno(lastError_) : "");
}

void BootstrapConnection::closeAttempts() {
  for (const Attempt& attempt : std::exchange(attempts_, {})) close(attempt.socket);
}

void BootstrapConnection::close(fabric::SocketId socket) {
  device_.setup.bootstrap->close(socket);
  device_.socketOwners.erase(socket);
}

}  // namespace weft::link
