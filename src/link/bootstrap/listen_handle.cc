#include "link/bootstrap/listen_handle.h"

#include <algorithm>
#include <bit>
#include <span>

#include "base/text.h"

namespace weft::link {
namespace {

using base::IpAddress;

// Magic, version and checksum keep their place in every version.
constexpr uint32_t kMagic = 0x74666557;  // "Weft"
constexpr size_t kPrefixBytes = 10;
constexpr size_t kFixedBytes = kPrefixBytes + 23;  // device, listener, port, count, families, length of the host name

uint32_t checksum(const Handle& handle) {
  uint32_t hash = 2166136261U;  // FNV-1a
  for (const std::byte byte : std::span(handle).subspan(kPrefixBytes)) {
    hash = (hash ^ std::to_integer<uint32_t>(byte)) * 16777619U;
  }
  return hash;
}

// An address is stored as the bytes in which it differs from the last one of its family.
uint16_t differingBytes(const IpAddress& address, const IpAddress& previous) {
  unsigned mask = 0;
  for (size_t i = 0; i < address.bytes.size(); ++i) mask |= (address.bytes[i] != previous.bytes[i] ? 1U : 0U) << i;
  return static_cast<uint16_t>(mask);
}

class LastAddresses {
 public:
  IpAddress& of(IpAddress::Family family) { return family == IpAddress::Family::V6 ? v6_ : v4_; }

 private:
  IpAddress v4_{IpAddress::Family::V4};
  IpAddress v6_{IpAddress::Family::V6};
};

size_t addressesThatFit(const IpAddresses& addresses) {
  size_t room = sizeof(Handle) - kFixedBytes;
  LastAddresses last;
  size_t count = 0;
  for (const IpAddress& address : addresses) {
    IpAddress& previous = last.of(address.family);
    const size_t bytes = sizeof(uint16_t) + static_cast<size_t>(std::popcount(differingBytes(address, previous)));
    if (bytes > room) break;
    room -= bytes;
    previous = address;
    ++count;
  }
  return count;
}

void writeAddresses(base::Writer& writer, const IpAddresses& addresses) {
  const std::span kept(addresses.begin(), addressesThatFit(addresses));
  unsigned v6Mask = 0;
  for (size_t i = 0; i < kept.size(); ++i) v6Mask |= (kept[i].family == IpAddress::Family::V6 ? 1U : 0U) << i;
  writer(static_cast<uint8_t>(kept.size()), static_cast<uint16_t>(v6Mask));
  LastAddresses last;
  for (const IpAddress& address : kept) {
    IpAddress& previous = last.of(address.family);
    writer(differingBytes(address, previous));
    for (size_t i = 0; i < address.bytes.size(); ++i) {
      if (address.bytes[i] != previous.bytes[i]) writer(address.bytes[i]);
    }
    previous = address;
  }
}

IpAddresses readAddresses(base::Reader& reader) {
  uint8_t count = 0;
  uint16_t v6Mask = 0;
  reader(count, v6Mask);
  IpAddresses addresses;
  if (!reader.require(count >= 1 && count <= fabric::kMaxNics)) return addresses;
  LastAddresses last;
  for (unsigned index = 0; index < count; ++index) {
    IpAddress& address = last.of((v6Mask & 1U << index) != 0 ? IpAddress::Family::V6 : IpAddress::Family::V4);
    uint16_t differing = 0;
    reader(differing);
    for (size_t i = 0; i < address.bytes.size(); ++i) {
      if ((differing & 1U << i) != 0) reader(address.bytes[i]);
    }
    addresses.push(address);
  }
  return addresses;
}

}  // namespace

Handle encodeHandle(const ListenHandle& target, uint16_t version) {
  Handle handle{};
  base::Writer body{std::span(handle).subspan(kPrefixBytes)};
  body(target.device, target.listener, target.port);
  writeAddresses(body, target.addresses);
  body(target.host.substr(0, body.rest().size() - sizeof(uint16_t)));
  base::Writer prefix(handle);
  prefix(kMagic, version, checksum(handle));
  return handle;
}

Result<ListenHandle> decodeHandle(const Handle& handle) {
  base::Reader reader(handle);
  uint32_t magic = 0;
  uint16_t version = 0;
  uint32_t sum = 0;
  reader(magic, version, sum);
  if (magic != kMagic) {
    return failure(Status::InvalidArgument,
                   "the handle to connect to is not Weft's: the other rank uses another network. Set NCCL_NET=weft on "
                   "every rank, so that one on which the plugin cannot start says why");
  }
  if (version != kWireVersion) return failure(versionMismatch(version));

  ListenHandle target;
  reader(target.device, target.listener, target.port);
  target.addresses = readAddresses(reader);
  reader(target.host);
  if (!reader.ok() || sum != checksum(handle)) {
    return failure(Status::InvalidArgument, "the handle to connect to is damaged: its checksum or layout is wrong");
  }
  target.host = base::printable(target.host);
  return target;
}

Error versionMismatch(uint16_t theirs) {
  return {Status::InvalidUsage,
          base::format("the peer speaks wire version {} and this rank version {}; install the same release of Weft on "
                       "every host",
                       theirs, kWireVersion)};
}

}  // namespace weft::link
