#include <algorithm>
#include <map>
#include <numeric>
#include <vector>

#include "link/timing.h"
#include "stripe/block_set.h"
#include "stripe/lane_meter.h"
#include "stripe/stripe_size.h"
#include "stripe/wire.h"
#include "unit/property.h"

namespace weft::stripe {
namespace {

using namespace std::chrono_literals;
using test::checkProperty;
using test::draw;

// Lanes that deliver their stripes in order, each at its true rate, under a sender that always has more.
class Race {
 public:
  Race(std::vector<double> bytesPerSecond, double reported)
      : rates_(std::move(bytesPerSecond)), meters_(rates_.size(), LaneMeter(reported)), freeAt_(rates_.size()) {}

  // Returns the bytes delivered per second.
  double run(Time span) {
    const Time end = now_ + span;
    double delivered = 0;
    while (now_ < end) {
      while (post()) {
      }
      RC_ASSERT(!flights_.empty());
      const auto landing = flights_.extract(flights_.begin());
      const Flight& flight = landing.mapped();
      now_ = landing.key();
      meters_[flight.lane].onDelivered(flight.bytes, flight.bytes, flight.postedAt, now_);
      meters_[flight.lane].update();
      delivered += static_cast<double>(flight.bytes);
    }
    return delivered / fabric::seconds(span + now_ - end);
  }

 private:
  struct Flight {
    size_t lane;
    size_t bytes;
    Time postedAt;
  };

  bool post() {
    const Demand demand{kSmallestBlock, 1, kMaxRunBlocks, size_t{8} << 20};
    const std::optional<Choice> choice = chooseStripe(meters_, link::LaneMask().set(), demand, now_);
    if (!choice) return false;
    const size_t bytes = choice->blocks * kSmallestBlock;
    Time& freeAt = freeAt_[choice->lane];
    freeAt =
        std::max(freeAt, now_) + Time(static_cast<int64_t>(1e9 * static_cast<double>(bytes) / rates_[choice->lane]));
    flights_.emplace(freeAt, Flight{choice->lane, bytes, now_});
    meters_[choice->lane].onPosted(bytes);
    return true;
  }

  std::vector<double> rates_;
  std::vector<LaneMeter> meters_;
  std::vector<Time> freeAt_;
  std::multimap<Time, Flight> flights_;
  Time now_ = 1h;
};

TEST_CASE("blocks cover a message exactly, are aligned, and fit the immediate data") {
  checkProperty([] {
    const size_t bytes = draw(1, kMaxMessageBytes >> draw(0, 30));
    const size_t block = blockBytesFor(bytes);
    RC_ASSERT(block % kBlockAlignment == 0U);
    RC_ASSERT(blocksIn(bytes) <= kMaxBlocks);
    RC_ASSERT((blocksIn(bytes) - 1) * block < bytes);
    RC_ASSERT(blocksIn(bytes) * block >= bytes);
  });
}

TEST_CASE("a slot and a run survive the 32 bits of immediate data") {
  checkProperty([] {
    const auto slot = static_cast<uint32_t>(draw(0, kMaxSlots - 1));
    const auto count = static_cast<uint32_t>(draw(1, kMaxRunBlocks));
    const BlockRun run{static_cast<uint32_t>(draw(0, kMaxBlocks - count)), count};
    const ImmediateData read = ImmediateData::decode(ImmediateData{slot, run}.encode());
    RC_ASSERT(read.slot == slot && read.run == run && run.valid());
  });
}

TEST_CASE("a set of blocks counts each once, however its runs overlap") {
  checkProperty([] {
    BlockSet set;
    std::bitset<kMaxBlocks> expected;
    const auto blocks = static_cast<uint32_t>(draw(1, kMaxBlocks >> draw(0, 6)));
    for (size_t runs = draw(1, 40); runs > 0; --runs) {
      const auto count = static_cast<uint32_t>(draw(1, std::min(blocks, kMaxRunBlocks)));
      const BlockRun run{static_cast<uint32_t>(draw(0, blocks - count)), count};
      set.add(run);
      for (uint32_t block = 0; block < count; ++block) expected.set(run.first + block);
      RC_ASSERT(set.count() == expected.count());
      RC_ASSERT(set.isAllOf(blocks) == (expected.count() == blocks));
    }
    for (uint32_t block = 0; block < kMaxBlocks; ++block) RC_ASSERT(set.has(block) == expected[block]);
  });
}

TEST_CASE("a stripe goes to a usable lane, within its bounds, and an idle lane is never kept waiting by itself") {
  checkProperty([] {
    std::vector<LaneMeter> lanes;
    for (size_t count = draw(1, 8); count > 0; --count) {
      lanes.emplace_back(1e6 * static_cast<double>(draw(0, 50'000)))
          .onPosted(kSmallestBlock * draw(0, 1) * draw(0, 64));
    }
    const link::LaneMask usable(draw(0, (size_t{1} << lanes.size()) - 1));
    const auto fewest = static_cast<uint32_t>(draw(1, kMaxRunBlocks));
    const auto most = static_cast<uint32_t>(draw(fewest, kMaxRunBlocks));
    const std::optional<Choice> choice =
        chooseStripe(lanes, usable, {kSmallestBlock, fewest, most, most * kSmallestBlock * draw(1, 4)}, 1ms);

    bool anyBusy = false;
    for (size_t lane = 0; lane < lanes.size(); ++lane)
      anyBusy = anyBusy || (usable[lane] && lanes[lane].inFlight() > 0);
    RC_ASSERT(choice || usable.none() || anyBusy);
    if (choice) RC_ASSERT(usable[choice->lane] && choice->blocks >= fewest && choice->blocks <= most);
  });
}

TEST_CASE("a transfer is shared out among all rails, and among a rail's threads only if it is worth waking them") {
  constexpr size_t kKiB = 1024;
  CHECK(longestStripeOf(256 * kKiB, 4, 4, 0) == 64 * kKiB);
  CHECK(longestStripeOf(256 * kKiB, 8, 4, 0) == 64 * kKiB);
  CHECK(longestStripeOf(256 * kKiB, 4, 1, 0) == 128 * kKiB);
  CHECK(longestStripeOf(512 * kKiB, 4, 1, 0) == 128 * kKiB);
  CHECK(longestStripeOf(512 * kKiB, 4, 1, 3) == 256 * kKiB);
  CHECK(longestStripeOf(4096 * kKiB, 4, 1, 3) == 1024 * kKiB);
}

TEST_CASE("light traffic wakes a lane in reserve only when the others have long queues") {
  std::vector lanes{LaneMeter(1e9)};
  lanes.push_back(lanes[0].sibling());
  lanes[1].keepInReserve();
  const auto laneFor = [&](bool isLight) {
    return chooseStripe(lanes, link::LaneMask(3), {kSmallestBlock, 1, 1, size_t{1} << 20, isLight}, 1ms).value().lane;
  };
  lanes[0].onPosted(kSmallestBlock);
  CHECK(laneFor(true) == 0);
  CHECK(laneFor(false) == 1);
  lanes[0].onPosted(size_t{512} * 1024);
  CHECK(laneFor(true) == 1);
}

TEST_CASE("lanes of unequal rates that all report the same one are filled to 95% of their sum") {
  checkProperty([] {
    std::vector<double> rates(draw(1, 4));
    for (double& rate : rates) rate = 1e6 / 8 * static_cast<double>(draw(100, 2000));
    Race race(rates, 1e6 / 8 * static_cast<double>(draw(1000, 100'000)));
    race.run(100ms);
    RC_ASSERT(race.run(200ms) > 0.95 * std::accumulate(rates.begin(), rates.end(), 0.0));
  });
}

}  // namespace
}  // namespace weft::stripe
