// Any bytes as a message on a bootstrap socket, and any PeerInfo that decodes as the input to rail pairing.
#include "fuzz/target.h"
#include "link/rail/pairing.h"
#include "link/wire.h"

namespace weft::fuzz {
namespace {

void pairWith(const link::PeerInfo& info) {
  std::vector<fabric::Nic> remote(info.nics.begin(), info.nics.end());
  for (size_t i = 0; i < std::min(remote.size(), info.bootstrapAddresses.size()); ++i) {
    remote[i].ip = info.bootstrapAddresses[i];
  }
  std::vector<link::Path> paths = link::planPaths({info.nics.begin(), info.nics.size()}, remote);
  link::aimPaths(paths, info.workers);
  require(paths.size() <= link::kMaxRails, "there are too many paths");
  for (const link::Path& path : paths) {
    require(path.local < info.nics.size() && path.remote < remote.size(), "a path leads to no NIC");
  }
}

}  // namespace

void testOneInput(Bytes input) {
  base::Reader asHello(input);
  if (!readAndWriteBack<link::Preamble>(asHello)) return;
  base::Reader asReply = asHello;
  if (const auto hello = readAndWriteBack<link::Hello>(asHello)) pairWith(hello->info);
  if (const auto reply = readAndWriteBack<link::HelloReply>(asReply)) pairWith(reply->info);
}

}  // namespace weft::fuzz
