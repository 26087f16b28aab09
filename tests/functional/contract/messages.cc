// isend, irecv, iflush and test.
#include "functional/contract/cases.h"
#include "functional/harness/transfer.h"

namespace weft::functional {
namespace {

// Runs a transfer for as long as it moves without the other end's help.
void runUntilStuck(std::initializer_list<Transfer*> transfers) {
  Pacer pacer("a transfer to get stuck");
  for (Seconds lastMove = now(); now() - lastMove < 0.03;) {
    bool moved = false;
    for (Transfer* transfer : transfers) moved = transfer->step() || moved;
    if (moved) lastMove = now();
    pacer.step(moved);
  }
}

// Receives that fit exactly, that are larger but within the eager limit, and that are beyond it.
Messages aroundEveryThreshold() {
  Messages messages;
  for (const size_t edge : {size_t{1}, size_t{8}, size_t{128}, 4 * kKiB, 16 * kKiB, kEagerLimit - 128, kEagerLimit}) {
    for (const size_t bytes : {edge - 1, edge, edge + 1}) {
      for (const size_t spare : {size_t{0}, size_t{100}, kEagerLimit}) messages.push_back({bytes, spare});
    }
  }
  for (const size_t edge : {kEagerLimit + 128, kStripe - 128, kStripe, kStripe + 128, 2 * kStripe, 3 * kStripe}) {
    for (const size_t bytes : {edge - 1, edge, edge + 1}) messages.push_back({bytes, bytes % 2 * 1000});
  }
  messages.push_back({.bytes = 5 * kMiB + 3});
  return messages;
}

// Tags are ranks, so they are neither small nor in order.
Messages groupsOf(size_t width, size_t groups, std::initializer_list<size_t> sizes) {
  static constexpr std::array<int, kMaxGroup> kTags = {5, 0, 2'000'000'000, 65'541, 261, 3, 1, 7};
  Messages messages;
  for (size_t group = 0; group < groups; ++group) {
    for (size_t i = 0; i < width; ++i) {
      const size_t bytes = std::data(sizes)[(group + i) % sizes.size()];
      messages.push_back({bytes, (group + i) % 3 * 500, kTags.at((group + i) % width), i > 0});
    }
  }
  return messages;
}

void carriesMixedSizes(Rank& self) {
  Ring ring(self);
  circulate(ring);
}

void receivesFirst(Rank& self) {
  Ring ring(self);
  Transfer sends(ring.out, aroundEveryThreshold());
  Transfer receives(ring.in, aroundEveryThreshold());
  runUntilStuck({&receives});
  self.barrier();
  finishTogether({&sends, &receives});
}

void sendsFirst(Rank& self) {
  Ring ring(self);
  Transfer sends(ring.out, aroundEveryThreshold());
  Transfer receives(ring.in, aroundEveryThreshold());
  runUntilStuck({&sends});
  self.barrier();
  receives.limitWindow(1);  // keeps the sends ahead to the end
  finishTogether({&sends, &receives});
}

void groupsReceives(Rank& self) {
  Ring ring(self);
  for (const size_t width : {size_t{2}, size_t{5}, kMaxGroup})
    circulate(ring, groupsOf(width, 3, {0, 70'000, 9, 4096}));
}

void takesAFullWindow(Rank& self) {
  Ring ring(self);
  const Messages messages = groupsOf(kMaxGroup, kMaxReceives, {kEagerLimit + 1});
  Transfer sends(ring.out, messages);
  Transfer receives(ring.in, messages);
  waitFor("32 receives and 256 sends to be taken", [&] {
    receives.post();
    sends.post();
    return receives.posted() == kMaxReceives && sends.posted() == messages.size();
  });
  finishTogether({&sends, &receives});
}

void pushesBackWhenOverfull(Rank& self) {
  Ring ring(self);
  const Messages messages = messagesOf({100, 0, 5000, 8, 16, 24, 32, 70'000}, 80);
  Transfer sends(ring.out, messages);
  Transfer receives(ring.in, messages);
  sends.limitWindow(messages.size());
  receives.limitWindow(messages.size());
  runUntilStuck({&sends});
  self.barrier();
  finishTogether({&sends, &receives});
}

void letsTagsRunAheadOfTheirGroup(Rank& self) {
  Ring ring(self);
  for (const Messages& messages :
       {groupsOf(2, 1200, {64}), groupsOf(2, 100, {kEagerLimit}), groupsOf(kMaxGroup, 48, {40'000, 8, 70'000})}) {
    Transfer sends(ring.out, messages);
    Transfer receives(ring.in, messages);
    sends.holdBack(0);
    runUntilStuck({&sends, &receives});
    self.barrier();
    sends.holdBack(std::nullopt);
    finishTogether({&sends, &receives});
  }
}

void keepsABackedUpCommFromStarvingOthers(Rank& self) {
  Ring stuck(self);
  Ring other(self);
  const Messages backlog = messagesOf({kEagerLimit, 8, 8, 8, 8, 8}, 120);
  Transfer sends(stuck.out, backlog);
  runUntilStuck({&sends});
  self.barrier();
  circulate(other);
  Transfer receives(stuck.in, backlog);
  finishTogether({&sends, &receives});
}

// More messages than any 16-bit counter holds.
void carriesALongRun(Rank& self) {
  if (self.index() != 0) return;
  Ring loop(self.net());
  const Memory source(loop.out, 256);
  const Memory space(loop.in, 256);
  for (size_t i = 0; i < 66'000; ++i) {
    Request receive = loop.in.post(space.whole());
    CHECK_OK(loop.out.post(source.slice(0, i % 251)).wait());
    CHECK_OK(receive.wait());
    CHECK_EQ(receive.size(), i % 251);
  }
}

void takesNullWhereNcclPassesIt(Rank& self) {
  Ring ring(self);
  Net& net = self.net();
  const Memory space(ring.in, 64);
  Request receive = ring.in.post(space.whole());
  void* request = nullptr;
  waitFor("a send of nothing to be taken", [&] {
    CHECK_OK(net.isend(ring.out.raw(), Slice(), request));
    return request != nullptr;
  });
  const auto isDone = [&] {
    bool done = request == nullptr;
    if (!done) CHECK_OK(net.test(request, done, {}));
    return done;
  };
  waitFor("the send", isDone);
  CHECK_OK(receive.wait());
  CHECK_EQ(receive.size(), 0);
  CHECK_OK(net.iflush(ring.in.raw(), space.whole(), request));
  waitFor("the flush", isDone);
  CHECK(holdsOnly(space.bytes(), kPoison));
}

void refusesBadGroups(Rank& self) {
  Ring ring(self);
  const Buffer buffer(64);
  const Registration space(ring.in, buffer.bytes());
  std::vector<Slice> group;
  CHECK(ring.in.tryPost(group).result() != Result::Success);
  for (size_t i = 0; i <= kMaxGroup; ++i) group.push_back(space.slice(i, 1, static_cast<int>(i)));
  CHECK(ring.in.tryPost(group).result() != Result::Success);
  circulate(ring, messagesOf({8}));
}

void checkOversize(Rank& self, size_t sent, size_t room, bool sendFirst) {
  Ring ring(self);
  const Log log;
  const Memory source(ring.out, sent);
  const Memory space(ring.in, sent + 4096);
  Request send;
  Request receive;
  for (const bool sending : {sendFirst, !sendFirst}) {
    (sending ? send : receive) = sending ? ring.out.post(source.whole()) : ring.in.post(space.slice(0, room));
    sleepFor(0.005);
    self.barrier();
  }
  CHECK_EQ(receive.wait(), Result::InvalidUsage);
  CHECK(!log.warnings({text(sent), text(room)}).empty());
  if (send.wait() == Result::Success) CHECK(sent <= kEagerLimit);
  self.barrier();
  CHECK(holdsOnly(space.bytes().subspan(room), kPoison));
}

void refusesOversizeSends(Rank& self) {
  Ring bystander(self);
  for (const bool sendFirst : {false, true}) {
    checkOversize(self, 1, 0, sendFirst);
    checkOversize(self, 1001, 1000, sendFirst);
    checkOversize(self, kEagerLimit + 1, kEagerLimit, sendFirst);
    checkOversize(self, kMiB, 1000, sendFirst);
    checkOversize(self, kMiB + 1, kMiB, sendFirst);
  }
  circulate(bystander);
}

// Each rank in turn posts its part and makes no further call until its neighbours are done.
void finishesWhileThePeerMakesNoCalls(Rank& self) {
  Ring ring(self);
  const Messages messages = messagesOf({8, 4 * kMiB, kEagerLimit, 8});
  for (int quiet = 0; quiet < self.count(); ++quiet) {
    Transfer sends(ring.out, messages);
    Transfer receives(ring.in, messages);
    waitFor("all posts to be taken", [&] {
      receives.post();
      sends.post();
      return receives.posted() + sends.posted() == 2 * messages.size();
    });
    if (self.index() != quiet) finishTogether({&sends, &receives});
    self.barrier();
    finishTogether({&sends, &receives});
  }
}

void deliversWhatWasReportedSent(Rank& self) {
  Ring ring(self);
  const Messages messages = messagesOf({kEagerLimit, 0, 8, 3 * kMiB, 4096});
  Transfer receives(ring.in, messages);
  receives.post();
  Transfer(ring.out, messages).finish();
  ring.out.close();
  self.barrier();
  receives.finish();

  const Memory space(ring.in, 8);
  CHECK_EQ(ring.in.post(space.whole()).wait(), Result::RemoteError);
}

void failsSendsToAClosedComm(Rank& self) {
  Ring ring(self);
  const Memory source(ring.out, kMiB);
  Request send = ring.out.post(source.whole());
  self.barrier();
  ring.in.close();
  CHECK_EQ(send.wait(), Result::RemoteError);
  CHECK(send.poll());
}

}  // namespace

Cases messageCases() {
  return {
      {"messages/mixed", Abis::Each, carriesMixedSizes},
      {"messages/receives-first", Abis::One, receivesFirst},
      {"messages/sends-first", Abis::One, sendsFirst},
      {"messages/groups", Abis::Each, groupsReceives},
      {"messages/full-window", Abis::One, takesAFullWindow},
      {"messages/overfull", Abis::One, pushesBackWhenOverfull},
      {"messages/tags-run-ahead", Abis::One, letsTagsRunAheadOfTheirGroup},
      {"messages/backed-up-comm", Abis::One, keepsABackedUpCommFromStarvingOthers},
      {"messages/long-run", Abis::One, carriesALongRun},
      {"messages/null-arguments", Abis::Each, takesNullWhereNcclPassesIt},
      {"messages/bad-groups", Abis::Each, refusesBadGroups},
      {"messages/oversize", Abis::One, refusesOversizeSends},
      {"messages/quiet-peer", Abis::One, finishesWhileThePeerMakesNoCalls},
      {"messages/sent-then-closed", Abis::One, deliversWhatWasReportedSent},
      {"messages/receiver-closed", Abis::Each, failsSendsToAClosedComm},
  };
}

}  // namespace weft::functional
