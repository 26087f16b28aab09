// Any bytes as a message on the side channel, and any card that decodes as the input to rail pairing.
#include "fuzz/target.h"
#include "link/rail/pairing.h"
#include "link/wire.h"

namespace weft::fuzz {
namespace {

void pairWith(const link::PeerInfo& card) {
  const std::vector<base::IpAddress> remote(card.bootstrapAddresses.begin(), card.bootstrapAddresses.end());
  std::vector<link::Path> paths = link::planPaths({card.nics.begin(), card.nics.size()}, remote);
  link::aimPaths(paths, card.workers);
  require(paths.size() <= link::kMaxRails, "there are too many paths");
  for (const link::Path& path : paths) {
    require(path.local < card.nics.size() && path.remote < remote.size(), "a path leads to no NIC");
  }
}

}  // namespace

void testOneInput(Bytes input) {
  base::Reader asGreeting(input);
  if (!readAndWriteBack<link::Preamble>(asGreeting)) return;
  base::Reader asReply = asGreeting;
  if (const auto greeting = readAndWriteBack<link::Hello>(asGreeting)) pairWith(greeting->card);
  if (const auto reply = readAndWriteBack<link::Reply>(asReply)) pairWith(reply->card);
}

}  // namespace weft::fuzz
