// Ranks that have the token and are connected to an aggregator, and then say anything at all.
#include "fuzz/aggregator.h"

#include <deque>

#include "coll/desk.h"
#include "fuzz/target.h"
#include "sim/collnet/doors.h"

namespace weft::fuzz {
namespace {

using namespace std::chrono_literals;

constexpr uint64_t kMemoryBytes = uint64_t{4} << 20;
constexpr size_t kMostLies = 30;

class Liars final : private fabric::Clock {
 public:
  Liars() {
    knock(coll::encode(coll::Opening{}, coll::Knock{kToken, 1, 1, kLyingRanks, coll::kLeastShardLimit}));
    require(settle([&] { return station_.find(1).has_value(); }), "an honest knock was not answered");
    handle_ = station_.find(1)->handle;
    for (uint32_t rank = 0; rank < kLyingRanks; ++rank) {
      lines_.push_back(board_->dial(handle_, coll::Hello::Purpose::Reduction, {rank, kLyingRanks}));
    }
    require(settle([&] { return lines_[0]->ready() && lines_[1]->ready(); }), "honest ranks could not connect");
  }

  void tell(Lie lie) {
    std::string& text = said_.emplace_back(std::move(lie.bytes));
    const std::span<std::byte> bytes = std::as_writable_bytes(std::span(text));
    coll::Line& line = *lines_[lie.rank % kLyingRanks];
    const auto kind = static_cast<Lie::Kind>(lie.kind % Lie::kKinds);
    if (kind == Lie::Kind::Knock) {
      knock(bytes);
    } else if (kind == Lie::Kind::Hello) {
      const auto hello = base::Reader(bytes).read<coll::Hello>();
      if (hello) lines_.push_back(std::make_shared<coll::Line>(ranks_.transport(), handle_, *hello, 1024));
    } else if (kind == Lie::Kind::HangUp) {
      line.hangUp();
    } else if (line.ready()) {
      const coll::Tag tag = kind == Lie::Kind::Note     ? coll::kNoteTag
                            : kind == Lie::Kind::Header ? coll::kHeaderTag
                                                        : coll::kPayloadTag;
      line.send(tag, {bytes.data(), bytes.size()});
    }
    for (int round = 0; round < 4; ++round) step();
  }

  void leave() {
    lines_.clear();
    board_.reset();
    station_.stop();
    require(settle([&] { return station_.load().groups == 0; }), "the aggregator keeps a group whose ranks have gone");
    require(cluster_.world.failure().empty(), cluster_.world.failure().c_str());
  }

 private:
  fabric::Time now() override { return cluster_.world.now(); }
  void knock(Bytes greeting) { dialler_->connect(std::nullopt, sim::Doors::siteOf(1).addresses[0], 0, greeting); }

  void step() {
    cluster_.world.runFor(5ms);
    ranks_.call([&] {
      if (board_) board_->answer();
      for (const auto& line : lines_) line->advance();
    });
    aggregator_.call([&] {
      desk_.advance();
      station_.advance();
    });
    require(station_.load().memoryBytes <= kMemoryBytes, "the aggregator holds more memory than it may");
  }

  template <class Done>
  bool settle(Done done) {
    for (int round = 0; round < 30'000 && !done(); ++round) step();
    return done();
  }

  std::deque<std::string> said_;
  sim::Cluster cluster_{sim::Scenario{}};
  sim::Host& ranks_ = cluster_.hosts[0];
  sim::Host& aggregator_ = cluster_.hosts[1];
  sim::Doors doors_{cluster_};
  std::unique_ptr<fabric::Bootstrap> door_ = doors_.open(1, true);
  std::unique_ptr<fabric::Bootstrap> dialler_ = doors_.open(0, false);
  coll::Station station_{aggregator_.transport(), *this};
  coll::Desk desk_{{1, kToken, kMemoryBytes}, *door_, *this, {&station_}};
  Handle handle_{};
  std::unique_ptr<coll::TcpNetwork> board_ = std::move(coll::TcpNetwork::open(ranks_.transport()).value());
  std::vector<std::shared_ptr<coll::Line>> lines_;
};

}  // namespace

void testOneInput(Bytes input) {
  base::Reader reader(input);
  Liars liars;
  for (size_t told = 0; told < kMostLies; ++told) {
    if (std::optional<Lie> lie = reader.read<Lie>()) liars.tell(std::move(*lie));
  }
  liars.leave();
}

}  // namespace weft::fuzz
