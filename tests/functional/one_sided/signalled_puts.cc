#include <array>

#include "functional/one_sided/cases.h"

namespace weft::functional {
namespace {

// Each signal follows a put that takes longer than its own.
constexpr std::array<size_t, 12> kSignalledSizes{600 * kKiB, 8,  kEagerLimit + 1, 0,    3, 300 * kKiB,
                                                 100 * kKiB, 40, kEagerLimit,     4096, 1, 20'001};

std::vector<size_t> signalledOffsets() {
  std::vector<size_t> offsets{0};
  for (const size_t bytes : kSignalledSizes) offsets.push_back(offsets.back() + bytes);
  return offsets;
}

uint64_t seedOfPut(int sender, uint64_t round, size_t put) {
  return 1000 * round + 20 * static_cast<uint64_t>(sender) + put;
}

}  // namespace

SignalledPuts::SignalledPuts(Team& team)
    : team_(team),
      offsets_(signalledOffsets()),
      source_(team.window(offsets_.back())),
      target_(team.window(offsets_.back())),
      signals_(team.signals(1)) {}

// The word counts the puts that must show.
void SignalledPuts::start() {
  for (size_t put = 0; put < kSignalledSizes.size(); ++put) {
    const size_t bytes = kSignalledSizes[put];
    writePattern(source_.bytes().subspan(offsets_[put], bytes), seedOfPut(team_.rank(), rounds_, put));
    Move move{.rank = team_.self().next(), .context = static_cast<int>(rounds_ % Team::kContexts)};
    if (bytes > 0) move = {move.rank, source_.at(offsets_[put]), target_.at(offsets_[put]), bytes, {}, move.context};
    if (put % 2 == 1) move.signal = signals_.add(0, 2);
    team_.put(move);
  }
  team_.poll();
}

void SignalledPuts::finish() {
  const uint64_t before = rounds_ * kSignalledSizes.size();
  size_t checked = 0;
  team_.await("the signals of the puts", [&] {
    const uint64_t shown = signals_.word(0) - before;
    CHECK(shown >= checked && shown <= kSignalledSizes.size() && shown % 2 == 0);
    for (; checked < shown; ++checked) {
      CHECK(target_.shows(offsets_[checked], kSignalledSizes[checked],
                          seedOfPut(team_.self().previous(), rounds_, checked)));
    }
    return checked == kSignalledSizes.size();
  });
  team_.synchronize();
  ++rounds_;
}

}  // namespace weft::functional
