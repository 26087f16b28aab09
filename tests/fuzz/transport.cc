// A connected peer that turns into a liar: its packets have a valid header, and anything behind it.
#include "fuzz/duel.h"

namespace weft::fuzz {

void testOneInput(Bytes input) {
  base::Reader reader(input);
  Duel duel(reader.read<uint8_t>().value_or(0));
  duel.silencePeer();
  while (const std::optional<Move> move = reader.read<Move>()) duel.play(*move);
  const std::string failure = duel.finish();
  require(failure.empty(), failure.c_str());
}

}  // namespace weft::fuzz
