// What Weft does about efa's own protocol. The hidden cases need the real provider, and tests/efa/run starts them.
#include <rdma/fi_errno.h>

#include <cstdlib>

#include "ofi/advice.h"
#include "ofi/domain_fids.h"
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

TEST_CASE("thresholds of the user's that Weft overrides get one warning") {
  const auto warnings = [](uint32_t version) {
    ofi::EnvironmentDefaults defaults;
    return ofi::adjustEfaSettings(defaults, {version});
  };
  ofi::EnvironmentDefaults script;
  script.suggest("FI_EFA_INTER_MIN_READ_MESSAGE_SIZE", "8321");
  CHECK(warnings(FI_VERSION(2, 2)).empty());
  script.suggest("FI_EFA_INTER_MIN_READ_WRITE_SIZE", "65536");
  CHECK(warnings(FI_VERSION(2, 3)).empty());
  REQUIRE(warnings(FI_VERSION(2, 2)).size() == 1);
  CHECK(warnings(FI_VERSION(2, 2)).front().starts_with("using 8321 for FI_EFA_INTER_MIN_READ_WRITE_SIZE, and not"));
}

// With FI_DELIVERY_COMPLETE it would wait for the receiver's efa to answer, which costs each message a round trip.
TEST_CASE("a short tagged send needs no answer from its receiver", "[.efa-protocol]") {
  Bytes message = pattern(4096);
  Bytes space(message.size());
  CountingOp sent;
  CountingOp received;
  Pair pair(Driver::Caller);
  const fabric::Buffer source = pair.from.buffer(message);
  const fabric::Buffer target = pair.to.buffer(space);
  constexpr size_t kSends = ofi::EfaRelease::kSendsBeforeHandshake + 2;
  for (size_t count = 1; count <= kSends; ++count) {
    REQUIRE(pair.to.endpoint->receiveTagged(target, count, received) == PostResult::Pending);
    pair.postUntilTaken([&] { return pair.from.endpoint->sendTagged(pair.peer, source, count, sent); });
    const auto isSent = [&] { return pair.from.poll(), sent.successes == count; };
    if (count == kSends) CHECK(eventually(isSent));
    REQUIRE(pair.pollUntil([&] { return isSent() && received.successes == count; }));
  }
  CHECK(space == message);
}

// The first messages do need an answer. It fails here, since their sender has closed.
TEST_CASE("an answer that fails after its receive has completed fails no other receive", "[.efa-protocol]") {
  Bytes message = pattern(100);
  Bytes space(message.size());
  CountingOp sent;
  CountingOp received;
  Pair pair(Driver::Caller);
  const fabric::Buffer source = pair.from.buffer(message);
  const fabric::Buffer target = pair.to.buffer(space);
  uint64_t tag = 0;
  const auto send = [&] {
    pair.postUntilTaken([&] { return pair.from.endpoint->sendTagged(pair.peer, source, tag, sent); });
  };
  const auto receiveNext = [&] {
    REQUIRE(pair.to.endpoint->receiveTagged(target, ++tag, received) == PostResult::Pending);
  };
  receiveNext();
  for (int round = 0; round < 3; ++round) {
    const size_t sentBefore = sent.successes;
    send();
    REQUIRE(pair.pollUntil([&] { return sent.successes > sentBefore && received.total() == tag; }));
    receiveNext();
    send();
    eventually([&] { return pair.from.poll(), false; }, 20ms);
    pair.from.endpoint.reset();
    REQUIRE(eventually([&] { return pair.from.poll(), !pair.from.domain->holds(message); }));
    REQUIRE(eventually([&] { return pair.to.poll(), received.total() == tag; }));
    receiveNext();
    pair.pollFor(20ms);
    REQUIRE(received.errors == 0);
    pair.from.endpoint = take(pair.from.domain->openEndpoint(0, {}));
    pair.peer = take(pair.from.endpoint->insertAddress(pair.to.endpoint->address()));
  }
}

// A peer that does not poll, and whose buffers are full. It keeps an endpoint from closing, as a silent peer does.
struct StuckPeer {
  // Sends until a message is refused.
  void fill(Side& side) {
    const fabric::Buffer source = side.buffer(message);
    const fabric::PeerAddr address = take(side.endpoint->insertAddress(stuck.endpoint->address()));
    size_t posted = 0;
    const auto isFull = [&] {
      if (side.endpoint->send(address, source, sent) == PostResult::Pending) ++posted;
      return !eventually([&] { return side.poll(), sent.total() == posted; }, posted < 1024 ? 10s : 20ms);
    };
    while (!isFull()) REQUIRE(posted < 4096);
  }

  Bytes message = pattern(8);
  CountingOp sent;
  Side stuck{Driver::Caller};
};

TEST_CASE("a closing endpoint that waits for one peer lets go of a message that another has left half done",
          "[.efa-protocol]") {
  // Where a sender does not wait, its close leaves the receiver with half a message.
  const bool asSender = loadedRelease().closeWaitsForSends();
  Bytes message = pattern(500'000);
  Bytes space(message.size());
  CountingOp sent;
  CountingOp received;
  StuckPeer third;
  Pair pair(Driver::Caller);
  const fabric::Buffer source = pair.from.buffer(message);
  const fabric::Buffer target = pair.to.buffer(space);
  const fabric::PeerAddr sender = take(pair.to.endpoint->insertAddress(pair.from.endpoint->address()));
  const auto send = [&](uint64_t tag) {
    pair.postUntilTaken([&] { return pair.from.endpoint->sendTagged(pair.peer, source, tag, sent); });
  };
  REQUIRE(pair.to.endpoint->receiveTaggedFrom(sender, target, 1, received) == PostResult::Pending);
  send(1);
  REQUIRE(pair.pollUntil([&] { return sent.successes == 1 && received.successes == 1; }));

  Side& closing = asSender ? pair.from : pair.to;
  const Bytes& held = asSender ? message : space;
  third.fill(closing);
  if (!asSender) REQUIRE(pair.to.endpoint->receiveTaggedFrom(sender, target, 2, received) == PostResult::Pending);
  send(2);
  eventually([&] { return pair.to.poll(), false; }, 20ms);
  closing.endpoint.reset();
  CHECK_FALSE(eventually([&] { return closing.poll(), !closing.domain->holds(held); }, 100ms));

  (asSender ? pair.to : pair.from).endpoint.reset();
  CHECK(pair.pollUntil([&] { return !closing.domain->holds(held) && (asSender ? sent : received).errors == 1; }, 5s));
  CHECK(closing.domain->holds(third.message));
  REQUIRE(pair.pollUntil([&] { return third.stuck.poll(), !closing.domain->holds(third.message); }));
}

// The emulated NIC gives both receiving endpoints the same queue pair number. Had their pings reached the sender,
// libfabric 2.3 to 2.5 would crash when it inserts their addresses.
TEST_CASE("a sender can be slow to insert the addresses of endpoints that have closed meanwhile", "[.efa-protocol]") {
  const bool isFence = GENERATE(true, false);
  Bytes space(8);
  CountingOp received;
  Pair pair(Driver::Caller);
  const fabric::Buffer target = pair.to.buffer(space);
  std::vector<fabric::Address> closed;
  while (closed.size() < 2) {
    auto receiver = take(pair.to.domain->openEndpointFor(fabric::EndpointUse::Receiving, 0, {}));
    closed.push_back(receiver->address());
    take(receiver->insertAddress(pair.from.endpoint->address()));
    if (isFence) {
      REQUIRE(receiver->enableWrites());
      REQUIRE(pair.pollUntil([&] { return receiver->isQuickToClose(); }));
    } else {
      REQUIRE(receiver->receiveTagged(target, 0, received) == PostResult::Pending);
    }
    receiver.reset();
    pair.pollFor(100ms);
  }
  for (const fabric::Address& address : closed) CHECK(pair.from.endpoint->insertAddress(address));
  pair.exchange(100);
}

// All fabrics of a provider share one table of calls.
TEST_CASE("where fi_domain calls CUDA, opening a device opens none", "[.efa-protocol]") {
  const ofi::Hints hints{"efa", {}, ofi::BulkCaps::Tags};
  const auto info =
      ofi::queryProvider(*take(ofi::Library::load()), ofi::rankProviders("efa").back(), hints, {}).value();
  fi_ops_fabric& calls = *take(ofi::openDomainFids(info, info.nics.front()))->fabric->ops;
  static const auto openDomain = calls.domain;
  static size_t opened = 0;
  calls.domain = [](fid_fabric* fabric, fi_info* entry, fid_domain** made, void* context) {
    return ++opened, openDomain(fabric, entry, made, context);
  };

  const auto provider = take(ofi::chooseProvider(hints));
  const size_t atStart = opened;
  std::vector<std::unique_ptr<fabric::Domain>> domains;
  for (size_t device = 0; device < provider->devices().size(); ++device) {
    domains.push_back(take(provider->openDomain(device, ofi::WaitObject::None)));
  }
  calls.domain = openDomain;
  CHECK(atStart > 0);
  CHECK((opened == atStart) == loadedRelease().callsCudaInEachDomain());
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
