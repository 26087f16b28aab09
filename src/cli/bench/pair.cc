#include "cli/bench/pair.h"

#include <algorithm>
#include <vector>

#include "base/try.h"
#include "cli/numbers.h"

namespace weft::cli {
namespace {

constexpr size_t kSlotAlignment = 128;
constexpr size_t kOutSlot = 0;  // of a round trip
constexpr size_t kInSlot = 1;
constexpr double kUntimedShare = 0.25;
constexpr size_t kMaxRoundTrips = size_t{1} << 24;  // bounds the memory for their times

size_t slotBytes(size_t messageBytes) { return (messageBytes + kSlotAlignment - 1) / kSlotAlignment * kSlotAlignment; }

const char* placeOf(const Memory& memory) { return memory.onGpu ? ", in GPU memory" : ""; }

}  // namespace

size_t Pair::memoryNeeded(size_t largestMessage, PassOptions options) {
  return slotBytes(largestMessage) * std::max(static_cast<size_t>(options.inFlight), kInSlot + 1);
}

Pair::Pair(Connection& connection, const Memory& memory, PassOptions options, bool leads, uint64_t seed)
    : connection_(connection), memory_(memory), options_(options), leads_(leads) {
  pass_.background = scramble(seed);
}

Result<Pair::Measurement> Pair::latency(size_t bytes) { return measure(leads_ ? &Pair::ping : &Pair::pong, bytes); }

Result<Pair::Measurement> Pair::bandwidth(size_t bytes) {
  return measure(leads_ ? &Pair::sendStream : &Pair::receiveStream, bytes);
}

Result<Pair::Measurement> Pair::measure(Role role, size_t bytes) {
  pass_ = {bytes, Coverage::Whole, options_.time * kUntimedShare, scramble(pass_.background)};
  WEFT_TRY((this->*role)());
  pass_ = {bytes, Coverage::Markers, options_.time, scramble(pass_.background)};
  return (this->*role)();
}

Result<Pair::Measurement> Pair::ping() {
  WEFT_TRY(writeBackground(kOutSlot + 1));
  WEFT_TRY(awaitFollower());
  std::vector<double> roundTrips;
  const Stopwatch pass;
  do {
    const uint64_t sequence = 2 * roundTrips.size();
    WEFT_TRY(write(slot(kOutSlot), sequence));
    const Stopwatch trip;
    WEFT_TRY(connection_.startSend(slot(kOutSlot)));
    WEFT_TRY(connection_.startReceive(slot(kInSlot)));
    const size_t arrived = WEFT_TRY(connection_.finishReceive());
    WEFT_TRY(connection_.finishSend());
    roundTrips.push_back(trip.elapsed().count());
    WEFT_TRY(check(slot(kInSlot), arrived, sequence + 1));
  } while (pass.elapsed() < pass_.duration && roundTrips.size() < kMaxRoundTrips);
  WEFT_TRY(connection_.startSend(memory_.bytes.first(0)));
  WEFT_TRY(connection_.finishSend());
  WEFT_TRY(checkBackground(kInSlot, 1));
  return Measurement(median(std::move(roundTrips)) / 2 * 1e6);
}

Result<Pair::Measurement> Pair::pong() {
  WEFT_TRY(writeBackground(kOutSlot + 1));
  WEFT_TRY(releaseLeader());
  for (uint64_t sequence = 0;; sequence += 2) {
    WEFT_TRY(connection_.startReceive(slot(kInSlot)));
    const size_t arrived = WEFT_TRY(connection_.finishReceive());
    WEFT_TRY(connection_.finishSend());
    if (arrived == 0 && sequence > 0) break;
    WEFT_TRY(check(slot(kInSlot), arrived, sequence));
    WEFT_TRY(write(slot(kOutSlot), sequence + 1));
    WEFT_TRY(connection_.startSend(slot(kOutSlot)));
  }
  WEFT_TRY(checkBackground(kInSlot, 1));
  return Measurement();
}

Result<Pair::Measurement> Pair::sendStream() {
  const auto window = static_cast<size_t>(options_.inFlight);
  WEFT_TRY(writeBackground(window));
  WEFT_TRY(awaitFollower());
  const Stopwatch pass;
  for (uint64_t sequence = 0; sequence < window || pass.elapsed() < pass_.duration; ++sequence) {
    if (sequence >= window) WEFT_TRY(connection_.finishSend());
    WEFT_TRY(write(slot(sequence % window), sequence));
    WEFT_TRY(connection_.startSend(slot(sequence % window)));
  }
  // One empty message for each receive that the follower keeps posted.
  for (size_t i = 0; i < window; ++i) {
    WEFT_TRY(connection_.finishSend());
    WEFT_TRY(connection_.startSend(memory_.bytes.first(0)));
  }
  for (size_t i = 0; i < window; ++i) WEFT_TRY(connection_.finishSend());
  return Measurement();
}

// The receiver measures the time, because a finished send may only mean that the local kernel has the bytes.
Result<Pair::Measurement> Pair::receiveStream() {
  const auto window = static_cast<size_t>(options_.inFlight);
  const Stopwatch pass = WEFT_TRY(releaseLeader());
  for (size_t i = 0; i < window; ++i) WEFT_TRY(connection_.startReceive(slot(i)));
  Seconds lastArrival{};
  uint64_t count = 0;
  for (;; ++count) {
    const size_t arrived = WEFT_TRY(connection_.finishReceive());
    if (arrived == 0 && count >= window) break;
    lastArrival = pass.elapsed();
    WEFT_TRY(check(slot(count % window), arrived, count));
    WEFT_TRY(connection_.startReceive(slot(count % window)));
  }
  for (size_t i = 1; i < window; ++i) WEFT_TRY(finishEmptyReceive());
  WEFT_TRY(connection_.finishSend());
  WEFT_TRY(checkBackground(0, window));
  return Measurement(static_cast<double>(count * pass_.bytes) * 8 / lastArrival.count() / 1e9);
}

// A pass opens with an empty message each way, so that neither end times the other's preparations.
Result<void> Pair::awaitFollower() {
  WEFT_TRY(connection_.startSend(memory_.bytes.first(0)));
  WEFT_TRY(connection_.startReceive(slot(0)));
  WEFT_TRY(connection_.finishSend());
  return finishEmptyReceive();
}

Result<void> Pair::finishEmptyReceive() { return checkSize(WEFT_TRY(connection_.finishReceive()), 0); }

Result<void> Pair::checkSize(size_t arrived, size_t sent) {
  if (arrived != sent) foundWrongData_ = true;
  return expectSize(arrived, sent);
}

// Lets the leader begin, and returns a clock that started before that. The caller must finish the send.
Result<Stopwatch> Pair::releaseLeader() {
  WEFT_TRY(connection_.startReceive(slot(0)));
  WEFT_TRY(finishEmptyReceive());
  const Stopwatch clock;
  WEFT_TRY(connection_.startSend(memory_.bytes.first(0)));
  return clock;
}

Bytes Pair::slot(uint64_t index) const { return memory_.bytes.subspan(index * slotBytes(pass_.bytes), pass_.bytes); }

Result<void> Pair::writeBackground(size_t slots) const {
  if (pass_.coverage == Coverage::Whole) return {};
  for (size_t i = 0; i < slots; ++i) {
    writePattern(memory_.hostCopy(slot(i)), options_.values, pass_.background, Coverage::Whole);
    WEFT_TRY(memory_.upload(slot(i)));
  }
  return {};
}

Result<void> Pair::write(Bytes message, uint64_t sequence) const {
  if (!touchesMessages()) return {};
  writePattern(memory_.hostCopy(message), options_.values, pass_.background + 1 + sequence, pass_.coverage);
  return memory_.upload(message);
}

Result<void> Pair::check(Bytes buffer, size_t arrived, uint64_t sequence) {
  WEFT_TRY(checkSize(arrived, buffer.size()));
  if (!touchesMessages()) return {};
  WEFT_TRY(memory_.download(buffer));
  if (const auto offset =
          findMismatch(memory_.hostCopy(buffer), options_.values, pass_.background + 1 + sequence, pass_.coverage)) {
    foundWrongData_ = true;
    return fail(Status::RemoteError, "wrong data at byte {} of message {}{}", *offset, sequence, placeOf(memory_));
  }
  return {};
}

Result<void> Pair::checkBackground(size_t firstSlot, size_t slots) {
  if (pass_.coverage == Coverage::Whole) return {};
  for (size_t i = firstSlot; i < firstSlot + slots; ++i) {
    WEFT_TRY(memory_.download(slot(i)));
    const Bytes message = memory_.hostCopy(slot(i));
    // The markers were checked on arrival. Overwrite them, so that the whole message should be background.
    if (options_.marks) writePattern(message, options_.values, pass_.background, Coverage::Markers);
    if (const auto offset = findMismatch(message, options_.values, pass_.background, Coverage::Whole)) {
      foundWrongData_ = true;
      return fail(Status::RemoteError, "wrong data at byte {} of one of the last messages{}", *offset,
                  placeOf(memory_));
    }
  }
  return {};
}

}  // namespace weft::cli
