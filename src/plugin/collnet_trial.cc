#include "plugin/collnet_trial.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <deque>
#include <random>
#include <thread>

#include "base/try.h"
#include "coll/connector.h"
#include "pack/samples.h"

namespace weft::plugin {
namespace {

using coll::Time;
using coll::TransferState;

// As NCCL has them in a large all-reduce.
constexpr size_t kTrialInFlight = 8;
constexpr size_t kTrialRingBytes = size_t{512} * 1024;
constexpr size_t kTrialCallBytes = size_t{256} * 1024;

constexpr Time kTrialRoundTime = std::chrono::milliseconds(200);
constexpr size_t kLeastPerRound = 2 * kTrialInFlight;
// Aggregators that lose get further rounds, in which a slow one among them loses its share.
constexpr Time kMostTimeForAggregators = std::chrono::seconds(1);
constexpr Time kTrialRingTimeout = std::chrono::seconds(10);

// The first quarter is left out, since connections start slowly and switches let a burst through.
double steadyRate(std::span<const Time> finishes, size_t bytesEach) {
  const size_t first = finishes.size() / 4;
  const Time span = std::max(finishes.back() - finishes[first], Time(1));
  return static_cast<double>((finishes.size() - 1 - first) * bytesEach) / fabric::seconds(span);
}

// Like gradients in bf16, so that packing has the effect that it will have in the job.
void fillLikeGradients(const Extent& space, uint32_t seed) {
  std::mt19937_64 random(seed);
  for (size_t at = 0; at < space.bytes; at += sizeof(uint64_t)) {
    const uint64_t word = pack::sampleWord(pack::Values::Bf16, random());
    std::memcpy(space.data + at, &word, sizeof word);
  }
}

class Trial {
 public:
  Trial(CollComm& comm, const coll::Setup& setup) : comm_(comm), setup_(setup) {}
  Trial(const Trial&) = delete;
  Trial& operator=(const Trial&) = delete;
  ~Trial() {
    if (registration_ != nullptr) comm_.deregisterMemory(registration_);
  }

  Result<TrialRates> run() {
    memory_ = WEFT_TRY(p2p::RegisteredBuffer::make(*setup_.transport, kMemoryBytes));
    if (const Status status = comm_.registerMemory({.data = source().data, .bytes = kMemoryBytes}, registration_);
        status != Status::Ok) {
      return failure(status, "cannot register memory");
    }
    fillLikeGradients(source(), setup_.self.rank);
    TrialRates rates{.ring = WEFT_TRY(timeRing())};

    // Every rank must make the same calls, so only agreed rates decide how many.
    size_t calls = kLeastPerRound;
    double spent = 0;
    for (int round = 0; round < 2 || spent < fabric::seconds(kMostTimeForAggregators); ++round) {
      rates.aggregators = WEFT_TRY(timeAggregators(calls));
      spent += static_cast<double>(calls * kTrialCallBytes) / rates.aggregators;
      const auto fitting =
          static_cast<size_t>(std::min(rates.aggregators * fabric::seconds(kTrialRoundTime) / kTrialCallBytes, 1e4));
      if (rates.aggregatorsWin() && (round > 0 || fitting <= calls)) break;
      calls = std::clamp(fitting, kLeastPerRound, kLeastPerRound * calls);
    }
    // A ring that was only slow to start, or was disturbed, must not let the aggregators win.
    if (rates.aggregatorsWin() && rates.ring > 0) rates.ring = std::max(rates.ring, WEFT_TRY(timeRing()));
    return rates;
  }

 private:
  static constexpr size_t kMemoryBytes = (1 + kTrialInFlight) * kTrialRingBytes;

  [[nodiscard]] Extent source() const { return memory_->at(0, kTrialRingBytes); }
  [[nodiscard]] Extent target(size_t number) const {
    return memory_->at((1 + number % kTrialInFlight) * kTrialRingBytes, kTrialRingBytes);
  }

  Result<Request*> startAllReduce(DataType type, Reduction reduction, const Extent& input, const Extent& output) {
    Request* request = nullptr;
    const Status status = comm_.start({.type = type, .reduction = reduction, .windowBytes = input.bytes}, {&input, 1},
                                      {&output, 1}, request);
    if (status != Status::Ok) return failure(status, "a collective has failed");
    return request;
  }

  static Result<void> await(Request& request) {
    for (bool done = false;; std::this_thread::yield()) {
      if (const Status status = request.test(done, nullptr); status != Status::Ok)
        return failure(status, "a collective has failed");
      if (done) return {};
    }
  }

  Result<void> allReduceInPlace(DataType type, Reduction reduction, std::span<std::byte> bytes) {
    const Extent extent{bytes.data(), bytes.size()};
    return await(*WEFT_TRY(startAllReduce(type, reduction, extent, extent)));
  }

  Result<double> lowestOfAll(double own) {
    WEFT_TRY(allReduceInPlace(DataType::Float64, Reduction::Min, std::as_writable_bytes(std::span(&own, 1))));
    return own;
  }

  Result<double> timeAggregators(size_t calls) {
    std::array<Request*, kTrialInFlight> requests{};
    std::vector<Time> finishes;
    for (size_t started = 0; finishes.size() < calls;) {
      for (; started < std::min(calls, finishes.size() + kTrialInFlight); ++started) {
        requests[started % kTrialInFlight] =
            WEFT_TRY(startAllReduce(DataType::BFloat16, Reduction::Sum, {source().data, kTrialCallBytes, registration_},
                                    {target(started).data, kTrialCallBytes, registration_}));
      }
      WEFT_TRY(await(*requests[finishes.size() % kTrialInFlight]));
      finishes.push_back(setup_.clock->now());
    }
    return lowestOfAll(steadyRate(finishes, kTrialCallBytes));
  }

  // Every rank sends to the next. An all-reduce would cross the slowest link 2(n-1)/n times.
  Result<double> timeRing() {
    const std::unique_ptr<coll::Connector> connector = WEFT_TRY(coll::Connector::open(*setup_.transport));
    const auto [rank, ranks] = setup_.self;
    std::vector<Handle> handles(ranks);
    handles[rank] = connector->handle();
    WEFT_TRY(allReduceInPlace(DataType::Uint8, Reduction::Max, std::as_writable_bytes(std::span(handles))));

    const Time deadline = setup_.clock->now() + kTrialRingTimeout;
    const auto next = connector->connect(handles[(rank + 1) % ranks], coll::Hello::Purpose::Reduction, setup_.self);
    std::optional<coll::Connector::Accepted> previous;
    const auto isConnected = [&] { return next->ready() && previous && previous->connection->ready(); };
    while (!isConnected() && !next->error() && setup_.clock->now() < deadline) {
      if (auto accepted = connector->accept(); accepted && !previous) previous = std::move(accepted);
      setup_.transport->progress();
      next->progress();
      if (previous) previous->connection->progress();
      std::this_thread::yield();
    }
    // Each of these also keeps a rank from going on while another still needs it.
    if (WEFT_TRY(lowestOfAll(isConnected() ? 1 : 0)) == 0) return 0.0;
    const double rate = WEFT_TRY(lowestOfAll(streamOnRing(*next, *previous->connection) * ranks / (2.0 * (ranks - 1))));
    // Closing receives that a sender could still fill takes a fence, which on some providers stalls other traffic.
    for (const Time end = setup_.clock->now() + kTrialRoundTime; setup_.clock->now() < end; std::this_thread::yield()) {
      setup_.transport->progress();
      const bool nextHasClosed = next->shutDown();
      if (previous->connection->shutDown() && nextHasClosed) break;
    }
    return rate;
  }

  // An empty message ends the stream. Returns the rate at which this rank received, or zero after a failure.
  double streamOnRing(coll::Connection& next, coll::Connection& previous) {
    std::deque<coll::Transfer> sends;
    std::deque<coll::Transfer> receives;
    std::vector<Time> finishes;
    size_t sent = 0;
    bool sentAll = false;
    bool receivedAll = false;
    const Time start = setup_.clock->now();
    for (; !receivedAll || !sentAll || !sends.empty(); std::this_thread::yield()) {
      const Time now = setup_.clock->now();
      if (next.error() || previous.error() || now - start > kTrialRingTimeout) return 0;
      while (!receivedAll && receives.size() < kTrialInFlight) {
        const Extent space = target(finishes.size() + receives.size());
        const ReceiveBuffer buffer{space.data, space.bytes, coll::kPayloadTag, space.registration};
        receives.push_back(previous.receive({&buffer, 1}));
      }
      while (!sentAll && sends.size() < kTrialInFlight) {
        sentAll = sent++ >= kLeastPerRound && now - start >= kTrialRoundTime;
        sends.push_back(next.send(coll::kPayloadTag, sentAll ? Extent{} : source()));
      }
      setup_.transport->progress();
      while (!sends.empty() && next.test(sends.front()) == TransferState::Done) sends.pop_front();
      for (int size = 0;
           !receivedAll && !receives.empty() && previous.test(receives.front(), &size) == TransferState::Done;) {
        receives.pop_front();
        receivedAll = size == 0;
        if (!receivedAll) finishes.push_back(setup_.clock->now());
      }
    }
    return finishes.empty() ? 0 : steadyRate(finishes, kTrialRingBytes);
  }

  CollComm& comm_;
  const coll::Setup& setup_;
  std::unique_ptr<p2p::RegisteredBuffer> memory_;
  Registration* registration_ = nullptr;  // of the same memory, with `comm_`
};

}  // namespace

Result<TrialRates> timeAgainstRing(CollComm& comm, const coll::Setup& setup) { return Trial(comm, setup).run(); }

}  // namespace weft::plugin
