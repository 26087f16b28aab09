#include "ofi/addresses.h"

#include <rdma/fi_cm.h>

#include <cstring>

#include "base/socket_address.h"
#include "base/try.h"

namespace weft::ofi {

Result<fabric::Address> addressOf(fid& endpoint, const NicInfo& nic) {
  fabric::Address address;
  size_t size = address.bytes.size() - sizeof(uint32_t);
  WEFT_TRY(checkedCall("fi_getname", [&] { return fi_getname(&endpoint, address.bytes.data(), &size); }));
  address.size = static_cast<uint8_t>(size);
  const auto unscoped = base::SocketAddress::read(address.bytes.data(), size);
  if (unscoped && nic.hasIp()) std::memcpy(address.bytes.data(), unscoped->raw(), unscoped->size());
  return address;
}

Result<fabric::Address> localize(const fabric::Address& remote, const fabric::Address& own, const NicInfo& nic) {
  if (nic.linkLayer == topo::LinkLayer::InfiniBand && remote.size != own.size) {
    return fail(Status::RemoteError,
                "the peer's address is of another kind than that of {} ({}). Give the InfiniBand NICs of all hosts IP "
                "addresses of one family, or none",
                nic.nic.name, nic.hasIp() ? nic.nic.ip.text() : "no IP address");
  }
  if (remote.size != own.size) {
    return fail(Status::RemoteError, "the peer's address has {} bytes, but those of {} have {}", remote.size,
                nic.nic.name, own.size);
  }
  fabric::Address local{remote.size, {}};
  if (!nic.hasIp()) {
    std::copy_n(remote.bytes.begin(), remote.size, local.bytes.begin());
    return local;
  }
  const auto parsed = base::SocketAddress::read(remote.bytes.data(), remote.size);
  if (!parsed || parsed->ip().family != nic.nic.ip.family || parsed->port() == 0 ||
      parsed->ip() == base::IpAddress{nic.nic.ip.family}) {
    return fail(Status::RemoteError, "the peer's address is not one that {} ({}) can reach", nic.nic.name,
                nic.nic.ip.text());
  }
  const base::SocketAddress scoped(parsed->ip(), parsed->port(), nic.scope);
  std::memcpy(local.bytes.data(), scoped.raw(), scoped.size());
  return local;
}

}  // namespace weft::ofi
