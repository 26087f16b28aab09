#include "cli/bench/collective/collectives.h"

#include <algorithm>
#include <cmath>

#include "base/try.h"

namespace weft::cli {
namespace {

constexpr size_t kOperandAlignment = 128;
constexpr double kLongEnough = 0.7;  // the share of --time that a timed pass must last
constexpr double kMostGrowth = 100;  // of the number of operations, from one timed pass to the next

size_t strideOf(const Workload& workload) {
  return (workload.bytes() + kOperandAlignment - 1) / kOperandAlignment * kOperandAlignment;
}

}  // namespace

size_t Collectives::memoryNeeded(const BenchOptions& options, int ranks) {
  return 2 * strideOf(Workload::fit(options, 0, ranks, options.largestSize())) *
         static_cast<size_t>(options.pass.inFlight);
}

Collectives::Collectives(std::unique_ptr<Algorithm> algorithm, RankGroup& group, const Memory& memory,
                         const BenchOptions& options, uint64_t seed)
    : algorithm_(std::move(algorithm)),
      group_(group),
      memory_(memory),
      options_(options),
      deadline_(group),
      background_(seed) {}

Result<double> Collectives::latency(size_t bytes) { return WEFT_TRY(timePerOperation(bytes, 1)).count() * 1e6; }

Result<double> Collectives::bandwidth(size_t bytes) {
  const Seconds each = WEFT_TRY(timePerOperation(bytes, static_cast<size_t>(options_.pass.inFlight)));
  return static_cast<double>(bytes) * 8 / each.count() / 1e9;
}

Result<Seconds> Collectives::timePerOperation(size_t bytes, size_t depth) {
  const Workload workload = Workload::fit(options_, group_.rank(), group_.size(), bytes);
  background_ = scramble(background_);
  WEFT_TRY(runOperations({workload, depth, depth, Coverage::Whole}));

  uint64_t& count = counts_.try_emplace({bytes, depth}, depth).first->second;
  for (;;) {
    const Seconds elapsed = WEFT_TRY(timedPass({workload, depth, count, Coverage::Markers}));
    if (elapsed >= options_.pass.time * kLongEnough) return elapsed / static_cast<double>(count);
    const double growth = std::min(options_.pass.time / elapsed, kMostGrowth);
    count = static_cast<uint64_t>(std::ceil(static_cast<double>(count) * growth));
  }
}

// Returns the time of the slowest rank.
Result<Seconds> Collectives::timedPass(const Pass& pass) {
  background_ = scramble(background_);
  for (size_t slot = 0; slot < pass.depth; ++slot) {
    WEFT_TRY(write(pass, slot, Coverage::Whole));
    WEFT_TRY(group_.keepAlive());
  }
  WEFT_TRY(group_.barrier());
  const Stopwatch clock;
  WEFT_TRY(runOperations(pass));
  const std::vector<double> times = WEFT_TRY(group_.gatherNumbers(clock.elapsed().count()));
  for (uint64_t sequence = pass.count - pass.depth; sequence < pass.count; ++sequence) {
    WEFT_TRY(check(pass, sequence, Coverage::Whole));
    WEFT_TRY(group_.keepAlive());
  }
  return Seconds(*std::max_element(times.begin(), times.end()));
}

Result<void> Collectives::runOperations(const Pass& pass) {
  uint64_t started = 0;
  for (uint64_t finished = 0; finished < pass.count; ++finished) {
    for (; started < std::min(finished + pass.depth, pass.count); ++started) {
      WEFT_TRY(write(pass, started, pass.coverage));
      WEFT_TRY(algorithm_->start(started % pass.depth, pass.workload, operandsOf(pass, started)));
    }
    WEFT_TRY(deadline_.pollUntil("a collective to finish", [&] { return algorithm_->test(finished % pass.depth); }));
    WEFT_TRY(check(pass, finished, pass.coverage));
  }
  return {};
}

Result<void> Collectives::write(const Pass& pass, uint64_t sequence, Coverage coverage) const {
  if (!touches(coverage)) return {};
  const Floats input = operandsOf(pass, sequence).input;
  writeInput(pass.workload, memory_.hostCopy(input), keysOf(pass, sequence), coverage);
  return memory_.upload(std::as_writable_bytes(input));
}

Result<void> Collectives::check(const Pass& pass, uint64_t sequence, Coverage coverage) const {
  if (!touches(coverage)) return {};
  const Floats output = operandsOf(pass, sequence).output;
  WEFT_TRY(memory_.download(std::as_writable_bytes(output)));
  const auto wrong = findWrongOutput(pass.workload, memory_.hostCopy(output), keysOf(pass, sequence), coverage);
  if (!wrong) return {};
  return fail(Status::RemoteError, "wrong data at element {} of operation {}: {:#010x} instead of {:#010x}",
              wrong->element, sequence, wrong->found, wrong->expected);
}

Operands Collectives::operandsOf(const Pass& pass, uint64_t sequence) const {
  const auto array = [&](size_t index) {
    return Floats(reinterpret_cast<float*>(&memory_.bytes[index * strideOf(pass.workload)]), pass.workload.elements);
  };
  const size_t slot = sequence % pass.depth;
  return {array(2 * slot), array(2 * slot + 1)};
}

Keys Collectives::keysOf(const Pass& pass, uint64_t sequence) const {
  // Without markers, an input stays as it was first written.
  const uint64_t own = background_ + 1 + (touches(pass.coverage) ? sequence : sequence % pass.depth);
  return {own, pass.coverage == Coverage::Whole ? own : background_};
}

}  // namespace weft::cli
