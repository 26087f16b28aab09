#include "functional/gray/exchange.h"

namespace weft::functional {

void napUntil(const char* awaited, const std::function<bool()>& condition, Place place) {
  for (const Seconds start = now(); !condition(); sleepFor(isStrict() ? 100e-6 : 1e-3)) {
    if (now() - start > kPatience) fail(text("gave up waiting for ", awaited), place);
  }
}

Exchange::Exchange(Rank& self, int ranks, const std::function<bool(int, int)>& sendsTo) {
  for (int sender = 0; sender < ranks; ++sender) {
    for (int receiver = 0; receiver < ranks; ++receiver) {
      if (sender == receiver || !sendsTo(sender, receiver)) continue;
      if (self.index() == sender) connections_.emplace_back(connectRanks(self, sender, receiver));
      if (self.index() == receiver) connections_.emplace_front(connectRanks(self, sender, receiver));
    }
  }
}

void Exchange::post(Connection& connection, size_t bytes) const {
  const size_t offset = steps_ % 2 * kBulkStep;
  connection.message = connection.memory.bytes().subspan(offset, bytes);
  connection.seed = connection.comm.nextSeed();
  if (connection.comm.sends()) {
    writePattern(connection.message, connection.seed);
  } else if (!holdsOnly(connection.message, kPoison)) {
    fail("bytes landed after their receive was done");
  }
  connection.request = connection.comm.post(connection.memory.slice(offset, bytes));
}

void Exchange::verify(const Connection& connection) const {
  const bool sends = connection.comm.sends();
  CHECK_EQ(connection.request.size(), connection.message.size());
  if (!holdsPattern(connection.message, connection.seed)) {
    fail(text("wrong bytes in step ", steps_, " of ", connection.message.size(), " bytes, at the ",
              sends ? "sender" : "receiver"));
  }
  fill(connection.message, sends ? kFreed : kPoison);
}

Result Exchange::step(size_t bytes) {
  CHECK(bytes <= kBulkStep);
  std::list<Connection*> open;
  for (Connection& connection : connections_) post(*open.emplace_back(&connection), bytes);
  Result result = Result::Success;
  napUntil("a step", [&] {
    open.remove_if([&](Connection* connection) {
      if (!connection->request.poll()) return false;
      if (connection->request.result() == Result::Success) {
        verify(*connection);
      } else {
        result = connection->request.result();
      }
      return true;
    });
    return open.empty();
  });
  ++steps_;
  return result;
}

}  // namespace weft::functional
