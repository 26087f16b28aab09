// A connected peer whose packets have a valid header, and any bytes behind it.
#include "fuzz/fuzzed_peer.h"

namespace weft::fuzz {

void testOneInput(Bytes input) {
  base::Reader reader(input);
  FuzzedPeer peer(reader.read<uint8_t>().value_or(0));
  peer.stopRealPeer();
  while (const std::optional<Step> step = reader.read<Step>()) peer.perform(*step);
  const std::string failure = peer.finish();
  require(failure.empty(), failure.c_str());
}

}  // namespace weft::fuzz
