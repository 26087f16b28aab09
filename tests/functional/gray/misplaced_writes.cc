// The network damages the address in libfabric's own header, which no checksum of Weft's covers.
#include <list>

#include "functional/gray/faults.h"
#include "functional/harness/options.h"
#include "functional/scenarios/scenario.h"

namespace weft::functional {
namespace {

constexpr size_t kSlotBytes = 256 * kKiB;
constexpr size_t kVaryingBytes = 64 * kKiB;

// Each message goes to the middle one of three slots. It ends in zeros, so its later stripes find their bytes in place
// already, wherever they land.
void misplacedWritesDoNoHarm(Rank& self) {
  constexpr int kMessages = 24;
  setVariable("WEFT_PACKING", "off");
  const Network network(self, rails(self, 2, 4 * kGrayMbits));
  Comm comm = connectRanks(self, 0, 1);
  const Memory memory(comm, 3 * kSlotBytes);
  const Bytes slot = memory.bytes().subspan(kSlotBytes, kSlotBytes);
  fill(memory.bytes(), kPoison);
  fill(slot, std::byte{0});

  std::list<GrayFault> faults;
  for (size_t nic = 0; comm.sends() && nic < 2; ++nic)
    faults.emplace_back(network, Port{1, nic}, Impairment{.misplacesWrites = 4});
  self.barrier();
  for (int message = 0; message < kMessages; ++message) {
    const uint64_t seed = comm.nextSeed();
    if (comm.sends()) writePattern(slot.first(kVaryingBytes), seed);
    Request request = comm.post(memory.slice(kSlotBytes, kSlotBytes));
    napUntil("a message", [&] { return request.poll(); });
    CHECK_OK(request.result());
    CHECK(holdsOnly(memory.bytes().first(kSlotBytes), kPoison) && holdsOnly(memory.bytes().last(kSlotBytes), kPoison));
    CHECK(holdsPattern(slot.first(kVaryingBytes), seed) && holdsOnly(slot.subspan(kVaryingBytes), std::byte{0}));
  }
  for (const GrayFault& fault : faults) fault.awaitHit();
  self.barrier();
}

}  // namespace

void addMisplacedWriteScenarios(Scenarios& scenarios) {
  scenarios.push_back({"gray/corrupt/address", 2, AnyRdma, misplacedWritesDoNoHarm});
}

}  // namespace weft::functional
