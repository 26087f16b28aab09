// Devices, listen, connect, accept and close.
#include <algorithm>
#include <deque>
#include <thread>

#include "functional/contract/cases.h"
#include "functional/harness/transfer.h"

namespace weft::functional {
namespace {

Messages oneOfEachPath() { return messagesOf({8, 100'000}); }

void describesItsDevices(Rank& self) {
  Net& net = self.net();
  CHECK_EQ(net.name(), "weft");
  int count = 0;
  CHECK_OK(net.devices(count));
  CHECK(count >= 1);
  std::vector<std::string> names;
  Properties properties;
  for (int device = 0; device < count; ++device) {
    CHECK_OK(net.properties(device, properties));
    CHECK(!properties.name.empty() && std::find(names.begin(), names.end(), properties.name) == names.end());
    CHECK(properties.speed > 0 && (properties.ptrSupport & nccl::kPtrHost) != 0);
    CHECK_EQ(properties.maxRecvs, static_cast<int>(kMaxGroup));
    names.push_back(properties.name);
  }

  const Listener listener(net);
  for (const int missing : {-1, count}) {
    Handle handle = listener.handle();
    void* object = nullptr;
    CHECK(net.properties(missing, properties) != Result::Success);
    CHECK(net.connect(missing, handle, object) != Result::Success);
    CHECK(net.listen(missing, handle, object) != Result::Success);
  }
}

void connectsInARing(Rank& self) {
  Ring ring(self);
  circulate(ring, oneOfEachPath());
}

void connectsToItselfOnOneThread(Rank& self) {
  Ring loop(self.net());
  circulate(loop, oneOfEachPath());
}

void connectsManyAtOnceToEveryRank(Rank& self) {
  std::deque<Listener> listeners;
  std::vector<Connector> connectors;
  for (int channel = 0; channel < 16; ++channel) {
    for (int distance = 0; distance < self.count(); ++distance) {
      self.tell((self.index() + self.count() - distance) % self.count(), listeners.emplace_back(self.net()).handle());
      connectors.emplace_back(self.net(), self.hear<Handle>((self.index() + distance) % self.count()));
    }
  }
  std::vector<Comm> outs(connectors.size());
  std::vector<Comm> ins(listeners.size());
  waitFor("all connections", [&] {
    bool all = true;
    for (size_t i = 0; i < outs.size(); ++i) {
      CHECK_OK(connectors[i].tryConnect(outs[i]));
      CHECK_OK(listeners[i].tryAccept(ins[i]));
      all = all && outs[i].isOpen() && ins[i].isOpen();
    }
    return all;
  });
  listeners.clear();
  for (size_t i = 0; i < outs.size(); ++i) {
    Transfer sends(outs[i], oneOfEachPath());
    Transfer receives(ins[i], oneOfEachPath());
    finishTogether({&sends, &receives});
  }
}

void acceptsAfterTheSenderHasGoneQuiet(Rank& self) {
  Listener listener(self.net());
  Comm out = Connector(self.net(), passHandleBack(self, listener)).connect();
  Transfer sends(out, oneOfEachPath());
  sends.post();
  self.barrier();

  Comm in;
  for (int turn = 0; turn < self.count(); ++turn) {
    if (turn == self.index()) in = listener.accept();
    self.barrier();
  }
  Transfer receives(in, oneOfEachPath());
  finishTogether({&sends, &receives});
}

// On shared comms NCCL starts several connections and keeps one.
void survivesAbandonedConnections(Rank& self) {
  Listener unwanted(self.net());
  const Handle uncalled = passHandleBack(self, unwanted);
  Comm none;
  {
    const Listener closedEarly(self.net());
    Comm halfMade;
    CHECK_OK(Connector(self.net(), passHandleBack(self, closedEarly)).tryConnect(halfMade));
    self.barrier();
  }
  Ring ring(self);
  circulate(ring, oneOfEachPath());
  CHECK_OK(unwanted.tryAccept(none));
  CHECK(!none.isOpen());
  self.barrier();

  Ring late(Connector(self.net(), uncalled), unwanted);
  circulate(late, oneOfEachPath());
}

void refusesAClosedListener(Rank& self) {
  const Handle handle = passHandleBack(self, Listener(self.net()));
  self.barrier();
  const Log log;
  CHECK_EQ(Connector(self.net(), handle).awaitError(), Result::RemoteError);
  log.checkOnlyWarning({});
}

// NCCL does this after a connect or an accept has failed.
void closesNull(Rank& self) {
  CHECK_OK(self.net().closeSend(nullptr));
  CHECK_OK(self.net().closeRecv(nullptr));
}

void closesQuietlyInAnyOrder(Rank& self) {
  const Log log;
  for (int first = 0; first < self.count(); ++first) {
    Ring ring(self);
    circulate(ring, oneOfEachPath());
    if (self.index() == first) {
      ring.in.close();
      ring.out.close();
    }
    self.barrier();
  }
  log.checkNoWarning();
}

// Each communicator rank has its own context and threads, which connect while the others move data.
void servesSeveralThreads(Rank& self) {
  constexpr size_t kThreads = 4;
  constexpr size_t kRounds = 3;
  struct Communicator {
    std::unique_ptr<Net> net;
    std::deque<Listener> listeners;
    std::vector<Handle> handles;
  };
  std::array<Communicator, kThreads> communicators;
  for (auto& [net, listeners, handles] : communicators) {
    net = startNet(self.abi());
    for (size_t round = 0; round < kRounds; ++round)
      handles.push_back(passHandleBack(self, listeners.emplace_back(*net)));
  }
  const auto work = [](Communicator& communicator) {
    for (size_t round = 0; round < kRounds; ++round) {
      Ring ring(Connector(*communicator.net, communicator.handles[round]), communicator.listeners[round]);
      circulate(ring);
      Ring loop(*communicator.net);
      circulate(loop, oneOfEachPath());
    }
  };
  std::array<std::thread, kThreads> threads;
  for (size_t i = 0; i < kThreads; ++i) threads[i] = std::thread(work, std::ref(communicators[i]));
  for (std::thread& thread : threads) thread.join();
}

}  // namespace

Cases connectionCases() {
  return {
      {"connect/ring", Abis::Each, connectsInARing},
      {"connect/devices", Abis::Each, describesItsDevices},
      {"connect/to-itself", Abis::Each, connectsToItselfOnOneThread},
      {"connect/many-at-once", Abis::One, connectsManyAtOnceToEveryRank},
      {"connect/late-accept", Abis::One, acceptsAfterTheSenderHasGoneQuiet},
      {"connect/abandoned", Abis::Each, survivesAbandonedConnections},
      {"connect/closed-listener", Abis::Each, refusesAClosedListener},
      {"connect/close-null", Abis::Each, closesNull},
      {"connect/close-order", Abis::One, closesQuietlyInAnyOrder},
      {"connect/threads", Abis::One, servesSeveralThreads},
  };
}

}  // namespace weft::functional
