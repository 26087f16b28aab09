#include "cli/bench/pairs.h"

#include <algorithm>

#include "base/try.h"
#include "cli/numbers.h"

namespace weft::cli {

std::optional<int> partnerOf(int rank, int size) {
  const int pairs = size / 2;
  if (rank >= 2 * pairs) return std::nullopt;
  return rank < pairs ? rank + pairs : rank - pairs;
}

Pairs::Pairs(NetPlugin& plugin, Group& group, Bytes memory, const BenchOptions& options,
             std::span<const std::string> hosts, uint64_t seed)
    : group_(group),
      memory_(memory),
      options_(options),
      hosts_(hosts),
      seed_(seed),
      partner_(partnerOf(group.rank(), group.size())),
      connection_(plugin, Pacer(group), memory) {}

Result<void> Pairs::connect() {
  ListenHandle own{};
  if (partner_) own = WEFT_TRY(connection_.listen(options_.device));
  const std::vector<ListenHandle> handles = WEFT_TRY(exchangeHandles(group_, own));
  if (!partner_) return {};
  return connection_.connect(options_.device, handles[static_cast<size_t>(*partner_)]);
}

Result<double> Pairs::measure(Result<Pair::Figure> (Pair::*figure)(size_t), size_t bytes) {
  Pair::Figure own;
  if (partner_) {
    seed_ = scramble(seed_);
    const auto leader = static_cast<uint64_t>(std::min(group_.rank(), *partner_));
    Pair pair(connection_, memory_, options_.pace, group_.rank() < *partner_, seed_ + leader);
    const Result<Pair::Figure> measured = (pair.*figure)(bytes);
    if (!measured) {
      return fail(measured.error().status, "with rank {} on {}: {}", *partner_, hosts_[static_cast<size_t>(*partner_)],
                  measured.error().message);
    }
    own = *measured;
  }
  const std::vector<double> figures = WEFT_TRY(group_.gatherFigures(own));
  return mean(figures);
}

}  // namespace weft::cli
