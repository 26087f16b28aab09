// What Weft does about efa's own protocol. The hidden case needs the real provider, and tests/efa/run starts it.
#include <rdma/fi_errno.h>

#include <cstdlib>

#include "ofi/advice.h"
#include "ofi/efa_settings.h"
#include "unit/ofi_support.h"

namespace weft::test {
namespace {

TEST_CASE("an EFA NIC's status decides the advice, whichever error libfabric makes of it") {
  CHECK(ofi::errorOfTransfer("efa", FI_EHOSTUNREACH, 13) == FI_ECONNABORTED);
  CHECK(ofi::errorOfTransfer("efa", FI_EOTHER, 15) == FI_EHOSTUNREACH);
  CHECK(ofi::errorOfTransfer("efa", FI_ENOTCONN, 9) == FI_ENOTCONN);
  CHECK(ofi::errorOfTransfer("cxi", FI_EHOSTUNREACH, 13) == FI_EHOSTUNREACH);
}

TEST_CASE("a setting on which efa would abort is hidden only while libfabric starts") {
  setenv("FI_EFA_TX_MIN_CREDITS", "0", 1);
  {
    ofi::EnvironmentDefaults defaults;
    CHECK(ofi::adjustEfaSettings(defaults, {FI_VERSION(2, 6)}).size() == 1);
    CHECK(std::getenv("FI_EFA_TX_MIN_CREDITS") == nullptr);
  }
  CHECK(std::getenv("FI_EFA_TX_MIN_CREDITS") != nullptr);
  unsetenv("FI_EFA_TX_MIN_CREDITS");
}

// A message that meets no receive takes an entry of the NIC's queue, and shows in no read.
TEST_CASE("catching up finds immediate data behind many entries of efa's own", "[.efa-protocol]") {
  constexpr size_t kUnexpected = 400;
  Bytes source = pattern(8);
  Bytes target(8);
  CountingOp sent;
  Pair pair(Driver::Caller);
  REQUIRE(pair.to.endpoint->enableWrites());
  take(pair.to.endpoint->insertAddress(pair.from.endpoint->address()));
  const fabric::WriteTarget place = pair.to.expose(target, 0, 7);
  const fabric::Buffer local = pair.from.buffer(source);
  const auto write = [&] { return pair.from.endpoint->write(pair.peer, local, place, sent); };
  pair.postUntilTaken(write);
  REQUIRE(pair.pollUntil([&] { return sent.successes == 1 && pair.to.immediates.size() == 1; }));

  const auto awaitSent = [&](size_t count) {
    return eventually([&] { return pair.from.poll(), sent.successes == count; });
  };
  for (size_t i = 0; i < kUnexpected; ++i)
    REQUIRE(pair.from.endpoint->send(pair.peer, local, sent) == PostResult::Pending);
  REQUIRE(awaitSent(1 + kUnexpected));
  REQUIRE(write() == PostResult::Pending);
  REQUIRE(awaitSent(2 + kUnexpected));

  pair.to.pollUntilShort();
  REQUIRE(pair.to.immediates.size() == 1);
  pair.to.domain->catchUp();
  pair.to.pollUntilShort();
  CHECK(pair.to.immediates.size() == 2);
}

}  // namespace
}  // namespace weft::test
