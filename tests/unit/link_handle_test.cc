#include <algorithm>
#include <string>

#include "link/bootstrap/listen_handle.h"
#include "unit/property.h"

namespace weft::link {
namespace {

using base::IpAddress;
using test::checkProperty;
using test::draw;
using test::drawBits;

ListenHandle drawHandle(IpAddress::Family family) {
  ListenHandle invitation{
      drawBits(), drawBits(), static_cast<uint16_t>(drawBits()), {}, std::string(draw(0, 255), 'h')};
  for (size_t count = draw(1, fabric::kMaxNics); count > 0; --count) {
    IpAddress address{family};
    const size_t bytes = family == IpAddress::Family::V4 ? 4 : address.bytes.size();
    std::generate_n(address.bytes.begin(), bytes, [] { return static_cast<uint8_t>(draw(0, 255)); });
    invitation.addresses.push(address);
  }
  return invitation;
}

TEST_CASE("a handle keeps 13 IPv4 addresses, the first few IPv6 ones, and the start of the host name") {
  checkProperty([] {
    const bool v4 = draw(0, 1) == 0;
    const ListenHandle given = drawHandle(v4 ? IpAddress::Family::V4 : IpAddress::Family::V6);
    const ListenHandle read = decodeHandle(encodeHandle(given)).value();
    RC_ASSERT(read.device == given.device && read.listener == given.listener && read.port == given.port);
    RC_ASSERT(read.addresses.size() >= std::min<size_t>(given.addresses.size(), v4 ? 13 : 4));
    RC_ASSERT(std::equal(read.addresses.begin(), read.addresses.end(), given.addresses.begin()));
    RC_ASSERT(given.host.starts_with(read.host));
    RC_ASSERT(!v4 || given.addresses.size() > fabric::kMaxMembers ||
              read.host.size() >= std::min<size_t>(given.host.size(), 31));
  });
}

TEST_CASE("a handle with any one byte changed is refused") {
  checkProperty([] {
    Handle handle = encodeHandle(drawHandle(IpAddress::Family::V4));
    const size_t position = draw(0, handle.size() - 1);
    handle[position] ^= static_cast<std::byte>(draw(1, 255));
    RC_ASSERT(!decodeHandle(handle).has_value());
  });
}

}  // namespace
}  // namespace weft::link
