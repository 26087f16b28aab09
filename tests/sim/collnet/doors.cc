#include "sim/collnet/doors.h"

#include <cerrno>

namespace weft::sim {

class Doors::End final : public fabric::Bootstrap {
 public:
  End(Doors& doors, size_t host, bool listens) : doors_(doors), host_(host) {
    if (listens) doors.listeners_[host] = inbox_;
  }

  [[nodiscard]] std::span<const fabric::Nic> interfaces() const override { return {}; }
  [[nodiscard]] uint16_t port() const override { return 0; }

  fabric::SocketId connect(std::optional<size_t> /*from*/, const base::IpAddress& to, uint16_t /*port*/,
                           std::span<const std::byte> greeting) override {
    doors_.calls_.push_back({host_, to.bytes[0], inbox_});
    doors_.knock(doors_.calls_.size() - 1, {greeting.begin(), greeting.end()});
    return doors_.calls_.size() - 1;
  }
  void reply(fabric::SocketId socket, std::span<const std::byte> message) override {
    doors_.answer({fabric::BootstrapEvent::Kind::Message, socket, 0, {message.begin(), message.end()}});
  }
  void close(fabric::SocketId /*socket*/) override {}
  std::optional<fabric::BootstrapEvent> poll() override {
    if (inbox_->empty()) return std::nullopt;
    fabric::BootstrapEvent event = std::move(inbox_->front());
    inbox_->pop_front();
    return event;
  }

 private:
  Doors& doors_;
  size_t host_;
  std::shared_ptr<Inbox> inbox_ = std::make_shared<Inbox>();
};

coll::Site Doors::siteOf(size_t host) {
  const base::IpAddress address{base::IpAddress::Family::V4, {static_cast<uint8_t>(host)}};
  return {.name = base::format("h{}", host), .addresses = {address}, .port = 1, .problem = {}};
}

std::unique_ptr<fabric::Bootstrap> Doors::open(size_t host, bool listens) {
  return std::make_unique<End>(*this, host, listens);
}

void Doors::knock(fabric::SocketId socket, std::vector<std::byte> greeting) {
  whenConnected(calls_[socket], [this, socket, greeting = std::move(greeting)] {
    const size_t to = calls_[socket].to;
    const std::shared_ptr<Inbox> door = cluster_.hosts[to].alive() ? listeners_[to].lock() : nullptr;
    if (!door) return answer({fabric::BootstrapEvent::Kind::Refused, socket, ECONNREFUSED, {}});
    door->push_back({fabric::BootstrapEvent::Kind::Message, socket, 0, greeting});
  });
}

void Doors::answer(fabric::BootstrapEvent event) {
  const Call& call = calls_[event.socket];
  whenConnected(call, [this, &call, event = std::move(event)] {
    if (const std::shared_ptr<Inbox> inbox = call.dialler.lock()) inbox->push_back(event);
    if (event.kind == fabric::BootstrapEvent::Kind::Message) watch(event.socket);
  });
}

void Doors::watch(fabric::SocketId socket) {
  if (calls_[socket].dialler.expired()) return;
  if (!cluster_.hosts[calls_[socket].to].alive()) return answer({fabric::BootstrapEvent::Kind::Lost, socket, 0, {}});
  cluster_.world.after(20ms, [this, socket] { watch(socket); });
}

void Doors::whenConnected(const Call& call, Action action) {
  const bool passes = cluster_.network.someRailWorks(call.from, call.to);
  cluster_.world.after(passes ? cluster_.world.random().spread(10us, 20ms) : 200ms,
                       [this, &call, passes, action = std::move(action)] {
                         if (passes) return action();
                         if (!call.dialler.expired()) whenConnected(call, action);
                       });
}

}  // namespace weft::sim
