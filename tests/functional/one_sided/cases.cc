#include "functional/one_sided/cases.h"

#include <array>
#include <deque>
#include <thread>

namespace weft::functional {
namespace {

// Around the eager limit, and above the 1 MiB that goes as one message.
constexpr std::array<size_t, 9> kMoveSizes{1, 2, 7, 8, 4097, kEagerLimit, kEagerLimit + 1, 24, kMiB + 3};
constexpr size_t kGap = 5;  // of poison between two pieces
constexpr size_t kShareBytes = [] {
  size_t sum = 0;
  for (const size_t bytes : kMoveSizes) sum += kGap + bytes;
  return sum;
}();

size_t indexOf(int rank) { return static_cast<size_t>(rank); }

// Calls `action` with the offset and size of each piece in that rank's share of a window.
template <class Action>
void forEachPiece(int rank, Action action) {
  size_t offset = indexOf(rank) * kShareBytes;
  for (const size_t bytes : kMoveSizes) {
    action(offset + kGap, bytes);
    offset += kGap + bytes;
  }
}

void writePieces(const Team& team, const Window& window) {
  forEachPiece(0, [&](size_t offset, size_t bytes) {
    writePattern(window.bytes().subspan(offset, bytes), indexOf(team.rank()) + bytes);
  });
}

// Each rank's pieces are in its share, and nothing else is.
void checkPieces(const Team& team, const Window& window) {
  for (int rank = 0; rank < team.ranks(); ++rank) {
    forEachPiece(rank, [&](size_t offset, size_t bytes) {
      CHECK(window.shows(offset, bytes, indexOf(rank) + bytes));
      CHECK(holdsOnly(window.bytes().subspan(offset - kGap, kGap), kPoison));
    });
  }
}

// A source is overwritten as soon as its put is done.
void putsEverySizeToEveryRank(Team& team) {
  const Window source = team.window(kShareBytes);
  const Window target = team.window(indexOf(team.ranks()) * kShareBytes);
  writePieces(team, source);
  for (int rank = 0; rank < team.ranks(); ++rank) {
    team.put({.rank = rank});
    forEachPiece(0, [&](size_t offset, size_t bytes) {
      const size_t there = indexOf(team.rank()) * kShareBytes + offset;
      team.put({rank, source.at(offset), target.at(there), bytes, {}, static_cast<int>(bytes % Team::kContexts)});
    });
  }
  team.finish();
  fill(source.bytes(), kFreed);
  team.synchronize();
  checkPieces(team, target);
}

// NCCL frees the window of a kernel's inline values while puts from it may still be queued.
void takesShortHostValuesAtOnce(Team& team) {
  constexpr size_t kPuts = 40;
  const Window values(team, {}, 8);
  const Window target = team.window(8 * kPuts);
  for (size_t put = 0; put < kPuts; ++put) {
    values.setWord(0, put + 1);
    team.put({team.self().next(), values.at(0), target.at(8 * put), 8});
  }
  fill(values.bytes(), kFreed);
  team.synchronize();
  for (size_t put = 0; put < kPuts; ++put) CHECK_EQ(target.word(put), put + 1);
}

void flushGets(Team& team) {
  void* request = nullptr;
  CHECK_OK(team.table().flush(team.block(), team.rank(), request));
  if (request != nullptr) CHECK_OK(team.wait(request));
}

// First the gets' own requests vouch for the data, and then a flush alone.
void getsEverySizeFromEveryRank(Team& team) {
  const Window source = team.window(kShareBytes);
  writePieces(team, source);
  flushGets(team);
  for (const bool flushes : {false, true}) {
    const Window target = team.window(indexOf(team.ranks()) * kShareBytes);
    for (int rank = 0; rank < team.ranks(); ++rank) {
      team.get({.rank = rank});
      forEachPiece(0, [&](size_t offset, size_t bytes) {
        team.get({rank, source.at(offset), target.at(indexOf(rank) * kShareBytes + offset), bytes});
      });
    }
    flushes ? flushGets(team) : team.finish();
    checkPieces(team, target);
    team.synchronize();
  }
}

// More than are asked for at once, in both directions.
void queuesManyGets(Team& team) {
  const size_t count = onSoftRoce() ? 100 : 1100;
  const Window source = team.window(3 * count);
  const Window target = team.window(3 * count);
  writePattern(source.bytes(), indexOf(team.rank()));
  team.synchronize();
  for (size_t get = 0; get < count; ++get) team.get({team.self().next(), source.at(3 * get), target.at(3 * get), 3});
  team.finish();
  CHECK(target.shows(0, 3 * count, indexOf(team.self().next())));
  team.synchronize();
}

void showsSignalsAfterTheirPuts(Team& team) {
  SignalledPuts puts(team);
  for (int round = 0; round < 2; ++round) {
    puts.start();
    puts.finish();
  }
}

// The sums carry into the upper half of the word, and one add wraps around.
void addsAllSignalsOnce(Team& team) {
  constexpr uint64_t kEach = 100;
  constexpr uint64_t kLarge = 0xf000'0001;
  const Window signals = team.signals(5);
  for (uint64_t turn = 0; turn < kEach; ++turn) {
    for (int rank = 0; rank < team.ranks(); ++rank) {
      Signal signal = turn % 2 == 0 ? signals.increment(1) : signals.add(1, kLarge + indexOf(team.rank()));
      signal.isStrong = turn % 3 != 0;
      team.put({.rank = rank, .signal = signal, .context = static_cast<int>(turn % Team::kContexts)});
      if (turn % 10 == 0) team.put({.rank = rank, .signal = signals.add(3, UINT64_MAX)});
    }
    if (turn % 7 == 0) team.poll();
  }
  team.synchronize();
  const uint64_t ranks = indexOf(team.ranks());
  CHECK_EQ(signals.word(1), kEach / 2 * (ranks * (1 + kLarge) + ranks * (ranks - 1) / 2));
  CHECK_EQ(signals.word(3), 0 - ranks * kEach / 10);
  CHECK_EQ(signals.word(0) | signals.word(2) | signals.word(4), 0);
}

// A kernel resets a signal in a user's window as soon as it has seen the last add. A put may write to one too.
void addsToSignalsThatWereReset(Team& team) {
  const Window signals = team.signals(2, 0);
  for (const uint64_t start : {0U, 0U, 1000U, 0U}) {
    signals.setWord(1, start);
    team.synchronize();
    for (int rank = 0; rank < team.ranks(); ++rank) team.put({.rank = rank, .signal = signals.add(1, 3)});
    team.await("every rank's signal", [&] { return signals.word(1) == start + 3 * indexOf(team.ranks()); });
  }
  const Window value = team.window(8);
  value.setWord(0, 500);
  team.put({team.self().next(), value.at(0), signals.at(0), 8});
  team.put({.rank = team.self().next(), .signal = signals.increment(0)});
  team.synchronize();
  CHECK_EQ(signals.word(0), 501);
}

// Rank 0 has no part in it, and rank r has 1000 r bytes. Each sender fills the last byte that is still free.
void takesWindowsOfUnequalSizes(Team& team) {
  const auto sizeAt = [](int rank) { return 1000 * indexOf(rank); };
  const Window nothing = team.window(0);
  const Window source = team.window(1);
  const Window target = team.window(sizeAt(team.rank()));
  writePattern(source.bytes(), indexOf(team.rank()));
  for (int rank = 0; rank < team.ranks(); ++rank) {
    const Log log;
    void* request = nullptr;
    CHECK_EQ(team.table().put(team.block(), {rank, source.at(0), target.at(sizeAt(rank)), 1}, request),
             Result::InvalidArgument);
    log.checkOnlyWarning({text("outside rank ", rank, "'s window of ", sizeAt(rank), " bytes")});
    team.put({rank, nothing.at(0), target.at(0), 0});
    if (rank > 0) team.put({rank, source.at(0), target.at(sizeAt(rank) - 1 - indexOf(team.rank())), 1});
  }
  team.synchronize();
  if (team.rank() == 0) return;
  for (int rank = 0; rank < team.ranks(); ++rank) {
    CHECK(target.shows(sizeAt(team.rank()) - 1 - indexOf(rank), 1, indexOf(rank)));
  }
  CHECK(holdsOnly(target.bytes().first(sizeAt(team.rank()) - indexOf(team.ranks())), kPoison));
}

// A call that is refused has no effect, not even in part.
void refusesBadOperationsAndGoesOn(Team& team) {
  const Window source = team.window(64);
  const Window target = team.window(64);
  const Window signals = team.signals(2);
  writePattern(source.bytes(), 1);
  const auto checkRefused = [&](std::string_view cause, void (*spoil)(Move&)) {
    Move move{team.self().next(), source.at(0), target.at(0), 64, signals.increment(1)};
    spoil(move);
    const Log log;
    void* request = nullptr;
    CHECK_EQ(team.table().put(team.block(), move, request), Result::InvalidArgument);
    log.checkOnlyWarning({cause});
    if (!team.hasGets() || contains(cause, "ignal")) return;
    CHECK_EQ(team.table().get(team.block(), move, request), Result::InvalidArgument);
    CHECK_EQ(log.warnings({cause}).size(), 2);
  };
  checkRefused("source, 64 bytes at offset 1, is outside", [](Move& move) { move.from.offset = 1; });
  checkRefused("target, 64 bytes at offset 1, is outside", [](Move& move) { move.to.offset = 1; });
  checkRefused("is outside", [](Move& move) { move.to.offset = UINT64_MAX - 7; });
  checkRefused("is outside", [](Move& move) { move.bytes = SIZE_MAX; });
  checkRefused("in no window", [](Move& move) { move.to.window = nullptr; });
  checkRefused("no rank 99", [](Move& move) { move.rank = 99; });
  checkRefused("a signal, 8 bytes at offset 16, is outside", [](Move& move) { move.signal.word.offset = 16; });
  checkRefused("a signal's offset, 4,", [](Move& move) { move.signal.word.offset = 4; });
  checkRefused("a signal is in no window", [](Move& move) { move.signal.word.window = nullptr; });
  checkRefused("iputSignal: operation 3", [](Move& move) { move.signal.operation = 3; });
  team.synchronize();
  CHECK(holdsOnly(target.bytes(), kPoison) && holdsOnly(signals.bytes(), std::byte{}));
}

// Under CUDA graphs, host RMA puts a word onto itself, and calls nothing but test until that is done.
void servesACallerWhoOnlyTests(Team& team) {
  const Window source = team.window(200 * kKiB);
  const Window target = team.window(200 * kKiB);
  writePattern(source.bytes(), indexOf(team.rank()));
  for (const Move& move : {Move{team.rank(), source.at(0), source.at(0), 8},
                           Move{team.self().next(), source.at(0), target.at(0), 200 * kKiB}}) {
    void* request = nullptr;
    CHECK_OK(team.table().put(team.block(), move, request));
    CHECK_OK(team.wait(request));
  }
  team.synchronize();
  CHECK(source.shows(0, 200 * kKiB, indexOf(team.rank())));
  CHECK(target.shows(0, 200 * kKiB, indexOf(team.self().previous())));
}

// Rank 1 only watches its memory.
void servesATargetWhoCallsNothing(Team& team) {
  constexpr size_t kBytes = 200 * kKiB;
  const Window there = team.window(kBytes);
  const Window back = team.window(kBytes);
  const Window signals = team.signals(1);
  if (team.rank() == 0) {
    writePattern(there.bytes(), 5);
    team.put({1, there.at(0), there.at(0), kBytes, signals.increment(0)});
    team.finish();
    team.self().hear(1);
    if (team.hasGets()) team.get({1, there.at(0), back.at(0), kBytes});
    team.finish();
    CHECK(!team.hasGets() || back.shows(0, kBytes, 5));
    team.self().tell(1);
  } else if (team.rank() == 1) {
    waitFor("the signal", [&] { return signals.word(0) == 1; });
    CHECK(there.shows(0, kBytes, 5));
    team.self().tell(0);
    team.self().hear(0);
  }
  team.synchronize();
}

// Each block puts into a window of its own, in one of its hundreds of contexts.
void takesHundredsOfContextsAndWindows(Team& team) {
  const size_t count = onSoftRoce() ? 20 : 200;
  const Window source = team.window(count + 8);
  const Window signals = team.signals(count);
  writePattern(source.bytes(), indexOf(team.rank()));
  std::vector<void*> blocks(count);
  std::vector<void*> requests(count);
  std::deque<Window> windows;
  for (size_t index = 0; index < count; ++index) {
    CHECK_OK(team.table().createContext(team.comm(), 500 + static_cast<int>(index % 2), blocks[index]));
    const Window& target = windows.emplace_back(team, Site(), index + 8);
    const Move move{team.self().next(),         source.at(0), target.at(0), index + 8, signals.increment(index),
                    static_cast<int>(2 * index)};
    CHECK_OK(team.table().put(blocks[index], move, requests[index]));
  }
  for (size_t index = 0; index < count; ++index) {
    CHECK_OK(team.wait(requests[index]));
    CHECK_OK(team.table().destroyContext(blocks[index]));
    team.await("a signal", [&] { return signals.word(index) == 1; });
    CHECK(windows[index].shows(0, index + 8, indexOf(team.self().previous())));
    windows[index].free();
  }
}

// NCCL's thread goes on while the application's registers, deregisters and asks for errors.
void registersBesideTheProgressThread(Team& team) {
  SignalledPuts puts(team);
  std::thread proxy([&] {
    puts.start();
    puts.finish();
  });
  for (int turn = 0; turn < 10; ++turn) {
    const Window window = team.window(4096);
    CHECK(!team.hasError());
  }
  proxy.join();
}

}  // namespace

std::vector<TeamCase> teamCases() {
  return {{"puts", putsEverySizeToEveryRank},
          {"inline-values", takesShortHostValuesAtOnce},
          {"gets", getsEverySizeFromEveryRank, kFirstAbiWithGets},
          {"queued-gets", queuesManyGets, kFirstAbiWithGets, true},
          {"signal-order", showsSignalsAfterTheirPuts},
          {"signal-sums", addsAllSignalsOnce},
          {"signal-resets", addsToSignalsThatWereReset},
          {"unequal-windows", takesWindowsOfUnequalSizes},
          {"refusals", refusesBadOperationsAndGoesOn},
          {"only-test", servesACallerWhoOnlyTests},
          {"idle-target", servesATargetWhoCallsNothing},
          {"hundreds", takesHundredsOfContextsAndWindows, kOneSidedAbis.front(), true},
          {"registering-meanwhile", registersBesideTheProgressThread}};
}

void runTeamCase(const TeamCase& chosen, Team& team) {
  const Log log;
  chosen.run(team);
  team.synchronize();
  CHECK_EQ(log.warnings({"one-sided"}).size(), 0);
}

}  // namespace weft::functional
