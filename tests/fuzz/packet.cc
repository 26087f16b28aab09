// Any bytes as a control packet, through the decoder of whichever message has its type.
#include "fuzz/target.h"
#include "link/wire.h"
#include "p2p/wire.h"
#include "sendrecv/wire.h"
#include "stripe/wire.h"

namespace weft::fuzz {
namespace {

template <class Message>
void decodeAs(uint8_t type, base::Reader reader) {
  if (type != Message::kType) return;
  const size_t before = reader.rest().size();
  if (const std::optional<Message> message = readAndWriteBack<Message>(reader)) {
    require(before - reader.rest().size() == base::encodedBytes(*message), "a message's size is miscounted");
  }
}

template <class... Messages>
void decodeAsAny(uint8_t type, const base::Reader& reader) {
  (decodeAs<Messages>(type, reader), ...);
}

void decodeGrantBody(base::Reader reader) {
  if (!reader.read<p2p::Grant>()) return;
  base::Reader copy = reader;
  readAndWriteBack<stripe::RemoteBuffer>(reader);
  readAndWriteBack<sendrecv::GrantBody>(copy);
}

}  // namespace

void testOneInput(Bytes input) {
  using namespace link;
  using namespace p2p;
  base::Reader reader(input);
  const std::optional<PacketHeader> header = readAndWriteBack<PacketHeader>(reader);
  const std::optional<uint8_t> type = reader.read<uint8_t>();
  if (!header || !type) return;

  decodeAsAny<Heartbeat, Bundle, OpenLane, CloseLane, LaneReady, LaneLost>(*type, reader);
  decodeAsAny<Connect, Accept, Commit, SenderClosed, ReceiverClosed, AllReceived>(*type, reader);
  decodeAsAny<Eager, Pulled, Withdraw, Announce, Pull, Grant, GpuGrant, Refuse, Credit>(*type, reader);
  decodeAsAny<stripe::StripeQuery, stripe::StripeStatus, stripe::ImmediatesLost, stripe::TransferDone,
              stripe::StripeWritten, stripe::TransferChecked, stripe::ChecksumFailed, stripe::StripesOverwritten>(
      *type, reader);
  decodeAsAny<sendrecv::Ready, sendrecv::Received>(*type, reader);
  if (*type == Grant::kType || *type == GpuGrant::kType) decodeGrantBody(reader);

  const auto bits = static_cast<uint32_t>(header->cookie);
  require(stripe::ImmediateData::decode(bits).encode() == bits, "immediate data does not survive being packed");
}

}  // namespace weft::fuzz
