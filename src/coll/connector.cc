#include "coll/connector.h"

#include <utility>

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
  for (const Unidentified& entry : unidentified_) entry.comm->close();
  if (listener_ != nullptr) listener_->close();
}

std::shared_ptr<Connection> Connector::connect(const Handle& to, Hello::Purpose purpose, const RankInfo& sender) {
  auto connection = std::make_shared<Connection>(transport_, to, Hello{purpose, ++lastConnectionId_, sender, handle_},
                                                 controlBytesFor(purpose));
  awaitingReverse_.emplace(lastConnectionId_, connection);
  return connection;
}

std::optional<Connector::Accepted> Connector::accept() {
  RecvComm* comm = nullptr;
  while (listener_->accept(comm) == Status::Ok && comm != nullptr) postHelloReceive(*comm);

  for (auto entry = unidentified_.begin(); entry != unidentified_.end();) {
    bool done = false;
    int size = 0;
    if (entry->request->test(done, &size) == Status::Ok && !done) {
      ++entry;
      continue;
    }
    const Unidentified finished = std::move(*entry);
    entry = unidentified_.erase(entry);
    const auto hello = decode<Hello>({finished.buffer->at(0, 0).data, done ? static_cast<size_t>(size) : 0});
    if (!hello) finished.comm->close();
    if (auto accepted = hello ? onHello(*finished.comm, *hello) : std::nullopt) return accepted;
  }
  return std::nullopt;
}

void Connector::postHelloReceive(RecvComm& comm) {
  comm.makePassive();
  Result<std::unique_ptr<RegisteredBuffer>> buffer = RegisteredBuffer::make(transport_, kShortControlBytes);
  if (!buffer) return comm.close();
  const Extent space = (*buffer)->at(0, kShortControlBytes);
  const ReceiveBuffer target{space.data, space.bytes, kControlTag, space.registration};
  Request* request = nullptr;
  if (comm.receive({&target, 1}, request) != Status::Ok) return comm.close();
  unidentified_.push_back({&comm, std::move(*buffer), request});
}

std::optional<Connector::Accepted> Connector::onHello(RecvComm& comm, const Hello& hello) {
  if (hello.purpose != Hello::Purpose::Reverse) {
    const Hello back{.purpose = Hello::Purpose::Reverse, .connectionId = hello.connectionId, .sender = {}};
    Accepted accepted{hello,
                      std::make_unique<Connection>(transport_, hello.replyTo, back, controlBytesFor(hello.purpose))};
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
