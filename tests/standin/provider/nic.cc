#include "standin/provider/nic.h"

#include <netinet/in.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "standin/provider/domain.h"
#include "standin/provider/endpoint.h"

namespace weft::standin {
namespace {

constexpr int kTickMilliseconds = 2;
constexpr Time kLongestStep = std::chrono::milliseconds(50);
constexpr int kPacketsPerTurn = 16;

Time readClock() { return std::chrono::steady_clock::now().time_since_epoch(); }

sockaddr_in socketAddress(const Name& name) { return {AF_INET, name.port, {name.ip}, {}}; }

}  // namespace

Nic::~Nic() {
  if (thread_.joinable()) {
    std::unique_lock lock(domain_.mutex);
    stopping_ = true;
    ring();
    lock.unlock();
    thread_.join();
  }
  if (socket_ >= 0) close(socket_);
  if (doorbell_ >= 0) close(doorbell_);
}

bool Nic::start(uint32_t ip) {
  name_.ip = ip;
  sockaddr_in address = socketAddress(name_);
  auto* raw = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  doorbell_ = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  socket_ = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (doorbell_ < 0 || socket_ < 0 || bind(socket_, raw, size) != 0 || getsockname(socket_, raw, &size) != 0) {
    return false;
  }
  const int bufferBytes = 1 << 20;
  for (const int buffer : {SO_RCVBUF, SO_SNDBUF}) setsockopt(socket_, SOL_SOCKET, buffer, &bufferBytes, sizeof(int));
  name_.port = address.sin_port;
  lastTransfer_ = static_cast<uint64_t>(readClock().count());  // above those of an earlier NIC at this port

  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  thread_ = std::thread([this] { run(); });
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return true;
}

void Nic::add(Endpoint& endpoint) {
  endpoint.name = name_;
  while (!endpoints_.emplace(endpoint.name.number, &endpoint).second) ++endpoint.name.number;
  if (domain_.personality.addressBytes >= sizeof(Name)) endpoint.name.life = domain_.random();
}

void Nic::remove(const Endpoint& endpoint) { endpoints_.erase(endpoint.name.number); }

void Nic::ring() {
  if (!std::exchange(rung_, true)) eventfd_write(doorbell_, 1);
}

// What the kernel does not take is lost, as on a dead link.
void Nic::send(const Name& to, const Packet& packet, size_t payloadBytes) const {
  const sockaddr_in address = socketAddress(to);
  sendto(socket_, &packet, sizeof(Header) + payloadBytes, 0, reinterpret_cast<const sockaddr*>(&address),
         sizeof address);
}

void Nic::run() {
  Packet packet;
  bool busy = false;
  for (Time last = readClock();;) {
    std::array<pollfd, 2> sources{{{socket_, POLLIN, 0}, {doorbell_, POLLIN, 0}}};
    poll(sources.data(), sources.size(), busy ? kTickMilliseconds : -1);
    const std::scoped_lock lock(domain_.mutex);
    if (stopping_) return;
    if (eventfd_t rings = 0; std::exchange(rung_, false)) eventfd_read(doorbell_, &rings);
    const Time before = std::exchange(last, readClock());
    now_ += std::min(last - before, kLongestStep);
    for (int turn = 0; turn < kPacketsPerTurn; ++turn) {
      if (recv(socket_, &packet, sizeof packet, 0) < static_cast<ssize_t>(sizeof(Header))) break;
      onPacket(packet);
    }
    busy = transmit();
  }
}

void Nic::onPacket(Packet& packet) {
  Header& header = packet.header;
  if (header.answer != Answer::None) {
    heardFrom_.emplace(header.to.ip, header.to.port);
    Endpoint* sender = find(header.from);
    if (sender == nullptr) return;
    const auto flow = sender->outflows.find(header.to);
    if (flow != sender->outflows.end()) flow->second.onAnswer(packet, now_);
    return;
  }
  Endpoint* target = find(header.to);
  header.answer = target == nullptr ? Answer::NoEndpoint
                                    : target->inflows.try_emplace(header.from, *target).first->second.take(packet);
  const bool bringsBytes = header.kind == Kind::Read && header.answer == Answer::Taken;
  if (header.answer != Answer::None) send(header.from, packet, bringsBytes ? header.packetBytes() : 0);
}

bool Nic::transmit() {
  bool busy = false;
  for (const auto& [number, endpoint] : endpoints_) {
    for (auto& [peer, flow] : endpoint->outflows) {
      if (flow.idle()) continue;
      flow.transmit(now_);
      busy = true;
    }
  }
  return busy;
}

Endpoint* Nic::find(const Name& name) const {
  const auto found = endpoints_.find(name.number);
  return found != endpoints_.end() && found->second->name == name ? found->second : nullptr;
}

}  // namespace weft::standin
