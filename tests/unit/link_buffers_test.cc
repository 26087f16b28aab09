#include <catch2/catch.hpp>
#include <vector>

#include "link/control_endpoint.h"

namespace weft::link {
namespace {

TEST_CASE("a NIC gets more receive buffers with each peer, within the device's memory") {
  constexpr size_t kPacket = size_t{64} * 1024;
  fabric::Traits traits;
  std::vector<fabric::Nic> nics(2);
  nics[1].role = fabric::NicRole::Neighbour;
  CHECK(receiveBuffersFor(traits, nics, 0, kPacket, 1) == 256);
  CHECK(receiveBuffersFor(traits, nics, 0, kPacket, 4) == 640);
  CHECK(receiveBuffersFor(traits, nics, 0, kPacket, 1000) == 1024);
  CHECK(receiveBuffersFor(traits, nics, 0, kPacket / 8, 1000) == 2048);
  CHECK(receiveBuffersFor(traits, nics, 1, kPacket, 1000) == 128);
  CHECK(receiveBuffersFor(traits, std::vector<fabric::Nic>(4), 3, kPacket, 1000) == 256);
  traits.buffersEarlyMessages = true;
  CHECK(receiveBuffersFor(traits, nics, 0, kPacket, 1000) == 32);
}

}  // namespace
}  // namespace weft::link
