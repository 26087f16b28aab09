#include "functional/collnet/samples.h"

#include <algorithm>
#include <cstring>
#include <map>

namespace weft::functional {
namespace {

// A prime, so that a piece in the wrong place never looks right.
constexpr size_t kElementsPerPeriod = 1031;

using Table = std::vector<std::byte>;

template <class Fill>
const Table& remembered(std::map<int, Table>& tables, int key, oracle::Type type, Fill fill) {
  Table& table = tables[key * oracle::kTypes + static_cast<int>(type)];
  if (!table.empty()) return table;
  const size_t period = kElementsPerPeriod * oracle::widthOf(type);
  table.resize(2 * period);
  fill(table.data());
  std::memcpy(&table[period], table.data(), period);
  return table;
}

const Table& inputTable(int rank, oracle::Type type) {
  thread_local std::map<int, Table> tables;
  return remembered(tables, rank, type, [&](std::byte* period) {
    fillWithSamples(type, static_cast<uint64_t>(rank), period, kElementsPerPeriod);
  });
}

}  // namespace

Samples::Samples(const Table& twoPeriods, size_t seed)
    : table_(twoPeriods.data()),
      period_(twoPeriods.size() / 2),
      phase_(seed % kElementsPerPeriod * 131 * (period_ / kElementsPerPeriod)) {}

Samples Samples::of(int rank, oracle::Type type, size_t seed) { return {inputTable(rank, type), seed}; }

Samples Samples::reduced(int ranks, oracle::Type type, oracle::Operation operation, size_t seed) {
  thread_local std::map<int, Table> tables;
  const auto reduce = [&](std::byte* period) {
    std::vector<const std::byte*> inputs(static_cast<size_t>(ranks));
    for (int rank = 0; rank < ranks; ++rank) inputs[static_cast<size_t>(rank)] = inputTable(rank, type).data();
    oracle::reduce(type, operation, inputs, period, kElementsPerPeriod);
  };
  return {remembered(tables, ranks * oracle::kOperations + static_cast<int>(operation), type, reduce), seed};
}

void Samples::write(Bytes bytes, size_t position) const {
  const std::byte* source = table_ + (phase_ + position) % period_;
  for (size_t done = 0; done < bytes.size(); done += period_) {
    std::memcpy(&bytes[done], source, std::min(period_, bytes.size() - done));
  }
}

bool Samples::match(Bytes bytes, size_t position) const {
  if (bytes.empty()) return true;
  const size_t first = std::min(period_, bytes.size());
  return std::memcmp(bytes.data(), table_ + (phase_ + position) % period_, first) == 0 &&
         std::memcmp(bytes.data(), bytes.data() + first, bytes.size() - first) == 0;
}

}  // namespace weft::functional
