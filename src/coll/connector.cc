#include "coll/connector.h"

#include "base/try.h"

namespace weft::coll {
namespace {

constexpr size_t kShortControlBytes = 1024;
static_assert(kShortControlBytes > kMaxReasonBytes + 64);

size_t controlBytesFor(Hello::Purpose purpose) {
  return purpose == Hello::Purpose::Coordination ? kMaxControlBytes : kShortControlBytes;
}

}  // namespace

Result<std::unique_ptr<Connector>> Connector::open(Transport& transport) {
  std::unique_ptr<Connector> connector(new Connector(transport));
  const Status status = transport.listen(connector.get(), connector->handle_, connector->listener_);
  if (status != Status::Ok) return fail(status, "cannot listen; an earlier warning there says why");
  return connector;
}

Connector::~Connector() {
  awaitingHello_.clear();
  if (listener_ != nullptr) listener_->close();
}

std::shared_ptr<Connection> Connector::connect(const Handle& to, Hello::Purpose purpose, const RankInfo& sender) {
  auto connection = std::make_shared<Connection>(transport_, controlBytesFor(purpose));
  connection->connect(to, {purpose, ++lastConnectionId_, sender, handle_});
  awaitingReverse_.emplace(lastConnectionId_, connection);
  return connection;
}

std::optional<Connector::Accepted> Connector::accept() {
  RecvComm* comm = nullptr;
  while (listener_->accept(comm) == Status::Ok && comm != nullptr) {
    comm->makePassive();
    awaitingHello_.emplace_back(transport_, kShortControlBytes).attach(*comm);
  }
  for (auto entry = awaitingHello_.begin(); entry != awaitingHello_.end();) {
    const auto bytes = entry->receiveControl();
    const std::optional<Hello> hello = bytes ? decode<Hello>(*bytes) : std::nullopt;
    std::optional<Accepted> accepted = hello ? onHello(entry->detach(), *hello) : std::nullopt;
    entry = bytes || entry->error() ? awaitingHello_.erase(entry) : std::next(entry);
    if (accepted) return accepted;
  }
  return std::nullopt;
}

std::optional<Connector::Accepted> Connector::onHello(RecvComm& comm, const Hello& hello) {
  if (hello.purpose != Hello::Purpose::Reverse) {
    Accepted accepted{hello, std::make_unique<Connection>(transport_, controlBytesFor(hello.purpose))};
    accepted.connection->connect(hello.replyTo, {Hello::Purpose::Reverse, hello.connectionId, {}});
    accepted.connection->attach(comm);
    return accepted;
  }
  const auto entry = awaitingReverse_.extract(hello.connectionId);
  if (const std::shared_ptr<Connection> connection = entry ? entry.mapped().lock() : nullptr) {
    connection->attach(comm);
  } else {
    comm.close();
  }
  return std::nullopt;
}

}  // namespace weft::coll
