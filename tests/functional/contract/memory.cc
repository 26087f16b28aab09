// Registration, and how bytes land.
#include <atomic>
#include <deque>
#include <thread>

#include "functional/contract/cases.h"
#include "functional/harness/transfer.h"

namespace weft::functional {
namespace {

constexpr size_t kLarge = 300'000;

// Every rank sends the same pattern.
void moveChecked(Ring& ring, const Slice& from, const Slice& to) {
  const Bytes target(to.data, to.bytes);
  writePattern({from.data, from.bytes}, from.bytes);
  fill(target, kPoison);
  Request receive = ring.in.post(to);
  CHECK_OK(ring.out.post(from).wait());
  CHECK_OK(receive.wait());
  CHECK(holdsPattern(target, from.bytes));
}

// As ncclCommRegister does: on a comm from the device to itself.
void sharesARegistrationAmongComms(Rank& self) {
  Ring loop(self.net());
  const Memory pool(loop.out, 2 * kLarge);
  for (int i = 0; i < 2; ++i) {
    Ring ring(self);
    for (const size_t bytes : {size_t{100}, kLarge - 1})
      moveChecked(ring, pool.slice(1, bytes), pool.slice(kLarge, bytes));
  }
}

void countsRepeatedAndOverlappingRegistrations(Rank& self) {
  Ring first(self);
  Ring second(self);
  const Buffer pool(4 * kLarge);
  Registration whole(first.in, pool.bytes());
  Registration again(second.in, pool.bytes());
  const Registration inner(second.in, pool.bytes().subspan(kLarge + 3, kLarge));
  const Registration straddling(second.out, pool.bytes().subspan(2 * kLarge + 1, 2 * kLarge - 1));
  const Slice source = straddling.slice(kLarge - 1, kLarge);

  moveChecked(first, source, whole.slice(0, kLarge));
  whole.end();
  moveChecked(second, source, again.slice(7, kLarge));
  again.end();
  moveChecked(second, source, inner.whole());
}

// Closing one connection deregisters the pool that another is receiving into.
void keepsOtherCommsGoingWhenOneDeregisters(Rank& self) {
  Ring staying(self);
  Ring leaving(self);
  const Memory source(staying.out, kLarge);
  const Memory space(staying.in, kLarge);
  Request receive = staying.in.post(space.whole());
  Registration(leaving.in, space.bytes()).end();
  leaving.in.close();
  self.barrier();
  CHECK_OK(staying.out.post(source.whole()).wait());
  CHECK_OK(receive.wait());
  CHECK(space.holdsMessage());
}

// A CUDA graph registers a whole allocation, around a part that the user has registered, and may end first.
void sparesRequestsUnderAnotherRegistration(Rank& self) {
  Ring ring(self);
  const Buffer pool(4 * kLarge);
  const Registration source(ring.out, pool.bytes().first(kLarge));
  const Registration target(ring.in, pool.bytes().subspan(2 * kLarge, kLarge));
  writePattern(pool.bytes().first(kLarge), kLarge);
  Request receive = ring.in.post(target.whole());
  Registration(ring.in, pool.bytes()).end();
  self.barrier();
  Request send = ring.out.post(source.whole());
  Registration(ring.out, pool.bytes()).end();
  CHECK_OK(send.wait());
  CHECK_OK(receive.wait());
  CHECK(holdsPattern(pool.bytes().subspan(2 * kLarge, kLarge), kLarge));
}

void registersNewPagesAtAnOldAddress(Rank& self) {
  Ring ring(self);
  const Memory source(ring.out, kLarge);
  Buffer space(kLarge);
  for (int round = 0; round < 3; ++round) {
    moveChecked(ring, source.whole(), Registration(ring.in, space.bytes()).whole());
    space.discard();
  }
}

void refusesGpuMemoryThatItDidNotOffer(Rank& self) {
  Ring ring(self);
  Properties properties;
  CHECK_OK(self.net().properties(0, properties));
  if ((properties.ptrSupport & nccl::kPtrCuda) == 0) {
    Buffer unreachable(kLarge);
    unreachable.revoke();
    void* registration = nullptr;
    CHECK(self.net().regMr(ring.in.raw(), unreachable.bytes().data(), kLarge, nccl::kPtrCuda, registration) !=
          Result::Success);
  }
  circulate(ring, messagesOf({8}));
}

// NCCL's service thread registers on the comms that its progress thread is using.
void registersDuringTraffic(Rank& self) {
  Ring ring(self);
  const Messages messages = messagesOf({kLarge, 8, 4096, 100'000}, 24);
  Transfer sends(ring.out, messages);
  Transfer receives(ring.in, messages);
  std::atomic<bool> over = false;
  std::thread service([&] {
    const Buffer unrelated(kLarge);
    for (size_t round = 0; !over; ++round) {
      Comm& comm = round % 2 == 0 ? ring.in : ring.out;
      const Registration registration(comm, unrelated.bytes().subspan(round % 1000));
      if (round % 16 == 0) sleepFor(50e-6);
    }
  });
  finishTogether({&sends, &receives});
  over = true;
  service.join();
}

void holdsAHundredThousandRegistrations(Rank& self) {
  constexpr size_t kCount = 100'000;
  constexpr size_t kStep = 256;
  if (self.index() != 0) return;
  Ring ring(self.net());
  const Buffer pool(kCount * kStep + kLarge);
  const Memory source(ring.out, kLarge);
  std::deque<Registration> registrations;

  const Seconds start = now();
  for (size_t i = 0; i < kCount; ++i) registrations.emplace_back(ring.in, pool.bytes().subspan(i * kStep, kLarge));
  Seconds spent = now() - start;
  for (const size_t i : {size_t{0}, size_t{65'536}, kCount - 1})
    moveChecked(ring, source.whole(), registrations[i].whole());
  spent -= now();
  registrations.clear();
  spent += now();
  note(text("to register and deregister: ", spent / kCount * 1e6, " us"));
}

// Reads as a GPU does under NCCL's LL protocol: during the transfer, a word at a time.
__attribute__((no_sanitize("thread"))) bool landsInWholeWords(Bytes bytes, const std::atomic<bool>& over) {
  constexpr uint64_t kPoisonWord = 0x0101010101010101 * static_cast<uint64_t>(kPoison);
  const std::span words(reinterpret_cast<const volatile uint64_t*>(bytes.data()), bytes.size() / 8);
  for (size_t next = 0; next < words.size() && !over;) {
    const uint64_t word = words[next];
    if (word == kPoisonWord) continue;
    for (int shift = 0; shift < 64; shift += 8) {
      if (static_cast<std::byte>(word >> shift) == kPoison) return false;
    }
    ++next;
  }
  return true;
}

// One rank watches at a time, as that takes a core.
void landsWholeWordsForLl(Rank& self) {
  Ring ring(self);
  constexpr size_t kMessages = 48;
  const Memory source(ring.out, kMessages * kEagerLimit);
  const Memory space(ring.in, kMessages * kEagerLimit);
  std::atomic<bool> over = self.index() != 0;
  std::thread watcher([&] { CHECK(landsInWholeWords(space.bytes(), over)); });
  for (size_t i = 0; i < kMessages; ++i) {
    const Registration llBuffer(ring.in, space.bytes().subspan(i / 8 * kLlBufferBytes, kLlBufferBytes));
    Slice step = llBuffer.slice(i % 8 * kEagerLimit, kEagerLimit);
    step.polled = i % 2 == 0;
    Request receive = ring.in.post(step);
    CHECK_OK(ring.out.post(source.slice(i * kEagerLimit, kEagerLimit)).wait());
    CHECK_OK(receive.wait());
  }
  over = true;
  watcher.join();
  CHECK(space.holdsMessage());
}

}  // namespace

Cases memoryCases() {
  return {
      {"memory/global", Abis::Each, sharesARegistrationAmongComms},
      {"memory/overlapping", Abis::One, countsRepeatedAndOverlappingRegistrations},
      {"memory/shared-pool", Abis::One, keepsOtherCommsGoingWhenOneDeregisters},
      {"memory/nested", Abis::One, sparesRequestsUnderAnotherRegistration},
      {"memory/new-pages", Abis::One, registersNewPagesAtAnOldAddress},
      {"memory/gpu-pointer", Abis::Each, refusesGpuMemoryThatItDidNotOffer},
      {"memory/during-traffic", Abis::One, registersDuringTraffic},
      {"memory/many-registrations", Abis::One, holdsAHundredThousandRegistrations},
      {"memory/whole-words", Abis::One, landsWholeWordsForLl},
  };
}

}  // namespace weft::functional
