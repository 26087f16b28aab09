// The library that nccl_ranks loads for its mode `one-sided`.
#include <string_view>

#include "checks.cuh"
#include "timing.cuh"

extern "C" void runOneSidedCase(const char* libnccl, const char* folder, int ownRank, int ranks, const char* caseName) {
  using namespace weft::gpu;
  const std::string_view name = caseName;
  OneSidedRank rank(libnccl, folder, ownRank, ranks);
  if (name != "collectives") rank.registerWindow();
  if (name == "collectives" || name == "collectives-in-windows") return timeCollectives(rank);
#if HAS_HOST_RMA
  if (name == "host") {
    checkHostRma(rank);
    return checkHostRmaInGraphs(rank);
  }
#endif
  rank.startGin();
  if (name == "exchanges") return timeExchanges(rank);
  if (name == "long") return checkOneLongRound(rank);
  REQUIRE(name == "gin");
  checkPuts(rank);
#if HAS_HOST_RMA
  checkGets(rank);
#endif
}
