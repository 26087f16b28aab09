// Any bytes through each of CollNet's decoders.
#include "coll/admission_wire.h"
#include "coll/wire.h"
#include "fuzz/target.h"

namespace weft::fuzz {
namespace {

template <class... Messages>
void decodeAsEach(const base::Reader& reader) {
  const auto decode = []<class Message>(base::Reader copy, const Message*) { readAndWriteBack<Message>(copy); };
  (decode(reader, static_cast<const Messages*>(nullptr)), ...);
}

// Whatever is valid is shared out without a gap or an overlap.
void checkShares(const Collective& collective, uint32_t ranks) {
  if (!coll::validate(collective, ranks) || collective.kind != CollectiveKind::AllGather) return;
  uint64_t covered = 0;
  for (uint32_t rank = 0; rank < ranks; ++rank) {
    const coll::Range given = coll::inputOf(rank, collective, {0, collective.windowBytes});
    require(given.bytes == 0 || given.offset == covered, "the shares of a window do not follow one another");
    covered += given.bytes;
  }
  require(covered == collective.windowBytes, "the shares do not cover the window");
}

}  // namespace

void testOneInput(Bytes input) {
  using namespace coll;
  base::Reader reader(input);
  decodeAsEach<Preamble, Proven<AdmissionRequest>, Proven<AdmissionReply>, Hello, Start, ShardHeader>(reader);
  decodeAsEach<Join, ConnectReport, FailureReport, Leaving, Reconfigure, NewView, Closing, End>(reader);
  decodeAsEach<Departure, Candidates, Paused, Drained, Reshare, Drain>(reader);
  if (const auto header = reader.read<ShardHeader>()) checkShares(header->collective, 1 + header->index % 7);
}

}  // namespace weft::fuzz
