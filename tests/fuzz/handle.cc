// Any 112 bytes as a handle.
#include "link/bootstrap/listen_handle.h"

#include "base/text.h"
#include "fuzz/target.h"

namespace weft::fuzz {
namespace {

// A mutation would hardly ever keep the checksum, and so never get past it.
void fixChecksum(Handle& handle) {
  constexpr size_t kChecksumAt = 6;
  uint32_t hash = 2166136261U;
  for (const std::byte byte : std::span(handle).subspan(kChecksumAt + sizeof hash)) {
    hash = (hash ^ std::to_integer<uint32_t>(byte)) * 16777619U;
  }
  base::Writer(std::span(handle).subspan(kChecksumAt))(hash);
}

void decode(const Handle& handle) {
  const Result<link::ListenHandle> read = link::decodeHandle(handle);
  if (!read) return require(!read.error().message.empty(), "a handle was refused without a reason");
  require(!read->addresses.empty() && read->host == base::printable(read->host), "a bad handle was accepted");

  const Result<link::ListenHandle> again = link::decodeHandle(link::encodeHandle(*read));
  require(
      again && again->device == read->device && again->listener == read->listener && again->port == read->port &&
          again->host == read->host &&
          std::equal(again->addresses.begin(), again->addresses.end(), read->addresses.begin(), read->addresses.end()),
      "a handle does not survive being encoded");
}

}  // namespace

void testOneInput(Bytes input) {
  Handle handle{};
  std::copy_n(input.begin(), std::min(input.size(), handle.size()), handle.begin());
  decode(handle);
  fixChecksum(handle);
  decode(handle);
}

}  // namespace weft::fuzz
