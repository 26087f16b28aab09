// What may arrive by accident: junk, stray connections, and handles that are damaged or old.
// All of it is aimed at the scenario's own listeners, in a namespace that has nothing but loopback.
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include "functional/harness/options.h"
#include "functional/harness/transfer.h"
#include "functional/scenarios/process.h"
#include "functional/scenarios/scenario.h"

namespace weft::functional {
namespace {

void checkNothingAccepted(Listener& listener) {
  Comm accepted;
  repeatFor(0.1, [&] { CHECK_OK(listener.tryAccept(accepted)); });
  CHECK(!accepted.isOpen());
}

void refusesForeignHandlesAtOnce(Rank& /*self*/) {
  std::array<Handle, 3> handles{};
  fill(handles[1], std::byte{0xff});
  writePattern(handles[2], 1);
  for (const int abi : kAbiVersions) {
    const std::unique_ptr<Net> net = startNet(abi);
    for (const Handle& handle : handles) {
      const Log log;
      Comm comm;
      CHECK(Connector(*net, handle).tryConnect(comm) != Result::Success && !comm.isOpen());
      log.checkOnlyWarning({"handle"});
    }
  }
}

// Damage to a byte that means nothing may go unnoticed, but every attempt ends.
void survivesDamagedHandles(Rank& self) {
  setVariable("WEFT_PEER_TIMEOUT", "1");
  std::vector<std::unique_ptr<Listener>> listeners;
  std::vector<Connector> connectors;
  for (size_t at = 0; at < sizeof(Handle); ++at) {
    Handle handle = passHandleBack(self, *listeners.emplace_back(new Listener(self.net())));
    handle[at] ^= std::byte{0x41};
    connectors.emplace_back(self.net(), handle);
  }
  const Log log;
  std::vector<Comm> comms(connectors.size());
  std::vector<Result> results(connectors.size(), Result::Success);
  waitFor("all attempts to end", [&] {
    bool ended = true;
    for (size_t i = 0; i < comms.size() && self.index() == 0; ++i) {
      if (results[i] == Result::Success) results[i] = connectors[i].tryConnect(comms[i]);
      ended = ended && (comms[i].isOpen() || results[i] != Result::Success);
    }
    return ended;
  });
  if (self.index() == 0) {
    CHECK(log.warnings().size() >= 12);  // at least the bytes of the magic number, the version and an id
    CHECK(!log.warnings({"version"}).empty());
  }
  self.barrier();
  Ring ring(self);
  circulate(ring);
}

// Rank 1 is the previous run. Rank 2 starts after its death, and listens at the same address and port.
void keepsAPreviousRunsHandleOut(Rank& self) {
  if (self.index() == 1) {
    const Listener listener(self.net());
    self.tell(0, listener.handle());
    self.tell(2, bootstrapPort(listener.handle()));
    sendPid(self);
    waitToBeKilled();
  }
  if (self.index() == 2) {
    const auto port = self.hear<uint16_t>(1);
    self.hear(0);
    startNet(
        kAbiVersions.back());  // libfabric reads the range only once, and so leaves that port to the bootstrap listener
    setVariable("FI_TCP_PORT_LOW_RANGE", text(port));
    setVariable("FI_TCP_PORT_HIGH_RANGE", text(port));
    Listener listener(self.net());
    CHECK_EQ(bootstrapPort(listener.handle()), port);
    self.tell(0, listener.handle());
    self.hear(0);
    checkNothingAccepted(listener);
    self.tell(0);
    Comm in = listener.accept();
    return Transfer(in, mixedMessages()).finish();
  }
  const auto stale = self.hear<Handle>(1);
  RankProcess(self, 1).kill();
  self.tell(2);
  const auto fresh = self.hear<Handle>(2);
  const Log log;
  CHECK_EQ(Connector(self.net(), stale).awaitError(), Result::RemoteError);
  log.checkOnlyWarning({});
  self.tell(2);
  self.hear(2);
  Comm out = Connector(self.net(), fresh).connect();
  Transfer(out, mixedMessages()).finish();
}

int connect(const ListeningSocket& target) {
  const int client = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_port = htons(target.port);
  address.sin_addr.s_addr = target.address;
  CHECK_EQ(connect(client, reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
  return client;
}

// Returns the clients that stay connected.
std::vector<int> sendJunk(const ListeningSocket& target) {
  std::vector<std::string> junk = {"", "x", "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n", std::string(4096, '\0'),
                                   std::string(4096, '\xff')};
  for (uint64_t seed = 0; seed < 8; ++seed) {
    std::string& noise = junk.emplace_back(size_t{4} << (2 * seed), '\0');
    writePattern(std::as_writable_bytes(std::span(noise)), seed);
  }
  std::vector<int> lingering;
  for (const std::string& bytes : junk) {
    for (const bool lingers : {false, true}) {
      const int client = connect(target);
      send(client, bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
      if (lingers) {
        lingering.push_back(client);
      } else {
        close(client);
      }
    }
  }
  return lingering;
}

// At the bootstrap port and at libfabric's.
void ignoresStrayConnections(Rank& self) {
  Ring ring(self);
  Listener listener(self.net());
  Connector connector(self.net(), passHandleBack(self, listener));
  circulate(ring);
  Transfer sends(ring.out, mixedMessages());
  Transfer receives(ring.in, mixedMessages());
  receives.post();
  self.barrier();

  std::vector<int> lingering;
  for (const ListeningSocket& target : listeningSockets()) {
    for (const int client : sendJunk(target)) lingering.push_back(client);
  }
  CHECK(!lingering.empty());
  checkNothingAccepted(listener);
  finishTogether({&sends, &receives});
  checkPromise("idle beside stray connections", idleCpuPercent(1), 2, "% of a core");
  self.barrier();
  Ring second(connector, listener);
  circulate(second);
  self.barrier();
  for (const int client : lingering) close(client);
  circulate(ring);
}

}  // namespace

void addTrustScenarios(Scenarios& scenarios) {
  scenarios.push_back({"trust/stray-connections", 2, AnyMode, ignoresStrayConnections});
  scenarios.push_back({"trust/damaged-handles", 2, Rdma, survivesDamagedHandles});
  scenarios.push_back({"trust/previous-run", 3, Rdma, keepsAPreviousRunsHandleOut});
  scenarios.push_back({"trust/foreign-handles", 1, Untouched, refusesForeignHandlesAtOnce});
}

}  // namespace weft::functional
