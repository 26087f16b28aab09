#include "link/bootstrap/connection.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "link/rail/pairing.h"

namespace weft::link {
namespace {

constexpr Time kHeadStart = 100ms;  // of the likeliest path, which nearly always works
constexpr Time kRedialInterval = 1500ms;
constexpr size_t kMostSockets = 2 * fabric::kMaxNics + 4;  // one attempt on all paths, and a few

}  // namespace

BootstrapConnection::~BootstrapConnection() {
  hangUpDials();
  for (const fabric::SocketId socket : sockets_) close(socket);
}

void BootstrapConnection::aim(const IpAddresses& addresses, uint16_t port, std::vector<std::byte> hello) {
  addresses_.clear();
  for (const base::IpAddress& address : addresses) {
    if (std::find(addresses_.begin(), addresses_.end(), address) == addresses_.end()) addresses_.push_back(address);
  }
  port_ = port;
  hello_ = std::move(hello);
}

void BootstrapConnection::tick(bool doubt) {
  if ((!sockets_.empty() && !doubt) || device_.now() < nextAttemptAt_ || addresses_.empty()) return;
  if (attempts_ == 0) {
    dialLikeliest();
  } else {
    if (attempts_ > 1) hangUpDials();
    dialEverywhere();
  }
  nextAttemptAt_ = device_.now() + (attempts_++ == 0 ? kHeadStart : kRedialInterval);
}

void BootstrapConnection::dialLikeliest() {
  const std::vector<Path> paths = planPaths(device_.setup.bootstrap->interfaces(), addresses_);
  if (!paths.empty()) dial(paths.front().local, addresses_[paths.front().remote]);
}

// From each interface, since the kernel's own choice may be the dead one; and with the kernel's choice, since the
// way to the peer may lead through none of ours.
void BootstrapConnection::dialEverywhere() {
  std::vector<Path> paths = planPaths(device_.setup.bootstrap->interfaces(), addresses_);
  aimPaths(paths, attempts_ - 1);
  for (const Path& path : paths) dial(path.local, addresses_[path.remote]);
  for (const base::IpAddress& address : addresses_) dial(std::nullopt, address);
}

void BootstrapConnection::dial(std::optional<size_t> from, const base::IpAddress& to) {
  const fabric::SocketId socket = device_.setup.bootstrap->connect(from, to, port_, hello_);
  device_.socketOwners[socket] = token_;
  dials_.push_back({socket, to});
}

void BootstrapConnection::adopt(fabric::SocketId socket) {
  device_.socketOwners[socket] = token_;
  sockets_.push_back(socket);
  // The dialler hangs up those that it does not need. Only ones that died in silence pile up.
  if (sockets_.size() <= kMostSockets) return;
  close(sockets_.front());
  sockets_.erase(sockets_.begin());
}

void BootstrapConnection::onWelcome(fabric::SocketId socket) {
  const auto welcomed = std::find_if(dials_.begin(), dials_.end(), [&](const Dial& d) { return d.socket == socket; });
  reached_ = welcomed->address;
  dials_.erase(welcomed);
  hangUpDials();
  if (ownSocket_ && std::erase(sockets_, *ownSocket_) > 0) close(*ownSocket_);
  ownSocket_ = socket;
  adopt(socket);
  attempts_ = 0;
  nextAttemptAt_ = device_.now() + kRedialInterval;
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
    attempts_ = 0;
    nextAttemptAt_ = std::min(nextAttemptAt_, device_.now() + kHeadStart);
  }
  const auto lost = std::find_if(dials_.begin(), dials_.end(), [&](const Dial& d) { return d.socket == socket; });
  if (lost == dials_.end()) return std::nullopt;
  const base::IpAddress address = lost->address;
  dials_.erase(lost);
  if (error != 0) lastError_ = error;
  if (attempts_ == 1) nextAttemptAt_ = {};
  return address;
}

bool BootstrapConnection::isDial(fabric::SocketId socket) const {
  return std::any_of(dials_.begin(), dials_.end(), [&](const Dial& d) { return d.socket == socket; });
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

void BootstrapConnection::hangUpDials() {
  for (const Dial& pending : std::exchange(dials_, {})) close(pending.socket);
}

void BootstrapConnection::close(fabric::SocketId socket) {
  device_.setup.bootstrap->close(socket);
  device_.socketOwners.erase(socket);
}

}  // namespace weft::link
