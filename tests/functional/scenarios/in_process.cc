// The plugin must not disturb the program that loads it: signals, fork, exit, reloading and idle CPU.
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "functional/harness/options.h"
#include "functional/scenarios/process.h"
#include "functional/scenarios/scenario.h"
#include "functional/scenarios/stream.h"

namespace weft::functional {
namespace {

void useOnce(Net& net) {
  Ring loop(net);
  circulate(loop, messagesOf({8, 100'000}));
}

std::vector<void (*)(int)> signalHandlers() {
  std::vector<void (*)(int)> handlers;
  for (int number = 1; number < SIGRTMIN; ++number) {
    struct sigaction action {};
    sigaction(number, nullptr, &action);
    handlers.push_back(action.sa_handler);
  }
  return handlers;
}

void leavesSignalsAlone(Rank& self) {
  std::signal(SIGTERM, [](int) {});
  const auto before = signalHandlers();
  Ring loop(self.net());
  circulate(loop);
  CHECK(signalHandlers() == before);

  // A program that waits for a signal would die of it if a thread of the plugin took it instead.
  sigset_t awaited;
  sigset_t blockedBefore;
  sigemptyset(&awaited);
  sigaddset(&awaited, SIGUSR1);
  pthread_sigmask(SIG_BLOCK, &awaited, &blockedBefore);
  CHECK(sigismember(&blockedBefore, SIGTERM) == 0);
  kill(getpid(), SIGUSR1);
  sleepFor(0.05);
  CHECK_EQ(sigwaitinfo(&awaited, nullptr), SIGUSR1);
}

// Each round opens the library, and closes it again.
void loadsAgainAndAgain(Rank& self) {
  const Log log;
  Usage settled;
  for (int round = 0; round < 100; ++round) {
    const std::unique_ptr<Net> net = startNet(kFirstAbiWithFinalize + round % 2);
    useOnce(*net);
    // What an abort leaves behind.
    Handle handle;
    void* object = nullptr;
    CHECK_OK(net->listen(0, handle, object));
    if (round == 20) settled = Usage::measure();
  }
  const Usage last = Usage::measure();
  note(text("while in use: ", settled, "; after 100 rounds: ", last));
  CHECK(last.descriptors <= settled.descriptors && last.threads <= settled.threads);
  CHECK(last.mebibytes < settled.mebibytes + 24);

  for (const int abi : kAbiVersions) useOnce(*startNet(abi));
  useOnce(*loadNet(8));  // NCCL 2.22 and 2.23 do not call init after reloading
  useOnce(self.net());
  log.checkNoWarning();
}

void startsAfterAFailedInit(Rank& /*self*/) {
  setVariable("WEFT_PROTOCOL", "neither");
  for (const int abi : kAbiVersions) {
    const std::unique_ptr<Net> net = loadNet(abi);
    int devices = 0;
    CHECK(net->init() != Result::Success || (net->devices(devices) == Result::Success && devices == 0));
  }
  setVariable("WEFT_PROTOCOL", "rdma");
  useOnce(*startNet(kAbiVersions.back()));
}

// Rank 1 finalizes its only communicator between rounds, and so comes back as a new peer.
void meetsAPeerThatKeepsRestarting(Rank& self) {
  Usage settled;
  for (int round = 0; round < 40; ++round) {
    const std::unique_ptr<Net> restarted = self.index() == 1 ? startNet(kAbiVersions.back()) : nullptr;
    Net& net = restarted ? *restarted : self.net();
    Listener listener(net);
    Ring ring(Connector(net, passHandleBack(self, listener)), listener);
    circulate(ring, messagesOf({8, 100'000}));
    if (round == 4) settled = Usage::measure();
  }
  if (self.index() == 1) return;
  waitFor("the departed peers' descriptors to be closed",
          [&] { return Usage::measure().descriptors <= settled.descriptors; });
  note(text("with one peer: ", settled, "; after 40 have left: ", Usage::measure()));
}

// As a DataLoader does. A child that calls exit also runs the handlers that it inherited.
void forksDuringTraffic(Rank& self) {
  Ring ring(self);
  Stream in(ring.in, messagesOf({300'000, 8}));
  const Stream out(ring.out, messagesOf({300'000, 8}));
  for (int round = 0; round < 6; ++round) {
    in.awaitFlow();
    const pid_t child = fork();
    if (child == 0) {
      const Buffer scratch(kMiB);
      _exit(0);
    }
    int status = 0;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
  }
  in.awaitFlow();
  self.barrier();
}

void survivesAChildThatCallsExit(Rank& self) {
  Ring ring(self);
  circulate(ring);
  const pid_t child = fork();
  if (child == 0) std::exit(0);
  int status = 0;
  waitFor("the child to exit", [&] { return waitpid(child, &status, WNOHANG) == child; });
  CHECK_EQ(status, 0);
  circulate(ring);
}

void exitsWithEverythingOpen(Rank& self) {
  Ring ring(self);
  const Listener listener(self.net());
  Transfer sends(ring.out, mixedMessages());
  Transfer receives(ring.in, mixedMessages());
  receives.post();
  sends.post();
  self.barrier();
  std::exit(0);
}

void usesNoCpuWhenIdle(Rank& self) {
  Ring ring(self);
  circulate(ring);
  const Memory space(ring.in, kMiB);
  sleepFor(0.3);
  checkPromise("idle", idleCpuPercent(1.5), 2, "% of a core");
  ring.in.post(space.whole());
  sleepFor(0.3);
  checkPromise("idle with a receive posted", idleCpuPercent(1.5), 2, "% of a core");
  self.barrier();
  if (self.index() == 1) {
    sendPid(self);
    waitToBeKilled();
  }
  RankProcess(self, 1).kill();
  sleepFor(0.3);
  checkPromise("idle after the peer's death", idleCpuPercent(1), 2, "% of a core");
}

}  // namespace

void addInProcessScenarios(Scenarios& scenarios) {
  scenarios.push_back({"in-process/idle", 2, AnyMode, usesNoCpuWhenIdle});
  scenarios.push_back({"in-process/reload", 1, AnyRdma, loadsAgainAndAgain});
  scenarios.push_back({"in-process/restarting-peer", 2, AnyMode, meetsAPeerThatKeepsRestarting});
  scenarios.push_back({"in-process/signals", 1, Workers, leavesSignalsAlone});
  scenarios.push_back({"in-process/failed-init", 1, Untouched, startsAfterAFailedInit});
  scenarios.push_back({"in-process/fork", 2, AnyMode, forksDuringTraffic});
  scenarios.push_back({"in-process/child-exits", 2, Workers, survivesAChildThatCallsExit});
  scenarios.push_back({"in-process/exit-in-mid-transfer", 2, AnyMode, exitsWithEverythingOpen});
}

}  // namespace weft::functional
