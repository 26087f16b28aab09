#include <catch2/catch.hpp>
#include <cerrno>
#include <set>

#include "coll/admission_client.h"
#include "coll/aggregator/server.h"
#include "coll/rank/aggregator_watch.h"

namespace weft::coll {
namespace {

std::string hexOf(const Digest& digest) {
  std::string text;
  for (const std::byte byte : digest.bytes) text += base::format("{:02x}", std::to_integer<int>(byte));
  return text;
}

Digest macOfText(std::string_view key, std::string_view text) {
  return hmacSha256(std::as_bytes(std::span(key)), std::as_bytes(std::span(text)));
}

TEST_CASE("HMAC-SHA-256 gives the values of RFC 4231") {
  const std::string longKey(131, '\xaa');
  CHECK(hexOf(macOfText(std::string(20, '\x0b'), "Hi There")) ==
        "b0344c61d8db38535ca8afceaf0bf12b881dc200c9833da726e9376c2e32cff7");
  CHECK(hexOf(macOfText("Jefe", "what do ya want for nothing?")) ==
        "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843");
  CHECK(hexOf(macOfText(std::string(20, '\xaa'), std::string(50, '\xdd'))) ==
        "773ea91e36800e46854db8ebd09181a72959098b3ef8c122d9635514ced565fe");
  CHECK(hexOf(macOfText(longKey, "Test Using Larger Than Block-Size Key - Hash Key First")) ==
        "60e431591ee0b67f0d8a26aacbf5b77f8e0bc6213728c5140546040f0ee37f54");
  CHECK(hexOf(macOfText(longKey,
                        "This is a test using a larger than block-size key and a larger than block-size data. The key "
                        "needs to be hashed before being used by the HMAC algorithm.")) ==
        "9b09ffa71b942fcb27635fbcd5b0e944bfdc63644f0713938a7f51535c3a35e2");
}

TEST_CASE("HMAC-SHA-256 agrees with Python's at every length around a block's end") {
  Digest last;
  std::string chain;
  for (size_t length = 0; length < 200; ++length) {
    last = macOfText(std::string(length, 'k'), chain + std::string(length, 'm'));
    chain.assign(reinterpret_cast<const char*>(last.bytes.data()), last.bytes.size());
  }
  CHECK(hexOf(last) == "7561fdb690406fedaa079ce217adf9cd8918547e6eff1509648f13b237735841");
}

using Message = std::vector<std::byte>;

// One end of sockets whose messages the test carries by hand.
struct Mailbox final : fabric::Bootstrap {
  [[nodiscard]] std::span<const fabric::Nic> interfaces() const override { return {}; }
  [[nodiscard]] uint16_t port() const override { return 0; }
  fabric::SocketId connect(std::optional<size_t> /*from*/, const base::IpAddress& to, uint16_t /*port*/,
                           std::span<const std::byte> hello) override {
    sent.assign(hello.begin(), hello.end());
    lastAddress = to;
    return ++lastSocket;
  }
  void reply(fabric::SocketId /*socket*/, std::span<const std::byte> message) override {
    sent.assign(message.begin(), message.end());
  }
  void close(fabric::SocketId /*socket*/) override {}
  std::optional<fabric::BootstrapEvent> poll() override { return std::exchange(arrived, std::nullopt); }
  void deliver(Message message) {
    arrived = {fabric::BootstrapEvent::Kind::Message, lastSocket, 0, std::move(message)};
  }

  Message sent;
  std::optional<fabric::BootstrapEvent> arrived;
  fabric::SocketId lastSocket = 0;
  base::IpAddress lastAddress;
};

class AdmissionRig final : fabric::Clock, fabric::Entropy {
 public:
  AdmissionRig(Tokens ofRank, Tokens ofAggregator)
      : client_(std::unique_ptr<Mailbox>(rank_), *this, std::move(ofRank)),
        server_({1, std::move(ofAggregator), 0}, aggregator_, *this, *this) {}

  // Returns the request that answers the aggregator's challenge.
  Message begin() {
    client_.ask(0, {}, 1, {.purpose = AdmissionRequest::Purpose::Probe, .group = 7});
    REQUIRE(!toRank(toAggregator(rank_->sent)));
    return rank_->sent;
  }
  Message toAggregator(const Message& request) {
    aggregator_.deliver(request);
    server_.admit();
    for (const Message& message : {request, aggregator_.sent})
      overheard.append(reinterpret_cast<const char*>(message.data()), message.size());
    return aggregator_.sent;
  }
  std::optional<AdmissionClient::Outcome> toRank(const Message& reply) {
    rank_->deliver(reply);
    const std::optional<AdmissionClient::Answer> answer = client_.poll();
    return answer ? std::optional(answer->outcome) : std::nullopt;
  }

  std::optional<AdmissionClient::Outcome> resetRanksSocket() {
    rank_->arrived = {fabric::BootstrapEvent::Kind::Lost, rank_->lastSocket, ECONNRESET, {}};
    const std::optional<AdmissionClient::Answer> answer = client_.poll();
    return answer ? std::optional(answer->outcome) : std::nullopt;
  }
  [[nodiscard]] const Message& lastRequest() const { return rank_->sent; }

  Time time{};
  std::string overheard;

 private:
  Time now() override { return time; }
  uint64_t next() override { return ++drawn_; }

  uint64_t drawn_ = 0;
  Mailbox* rank_ = new Mailbox;  // the client owns it
  Mailbox aggregator_;
  AdmissionClient client_;
  Server server_;
};

template <class Body>
Proven<Body> opened(const Message& message) {
  return decodeWithPreamble<Proven<Body>>(message, "test", "malformed").value();
}

TEST_CASE("a rank is admitted if it shares any token with the aggregator, and no token is sent") {
  using enum AdmissionClient::Outcome;
  const auto [ofRank, ofAggregator, expected] = GENERATE(table<Tokens, Tokens, AdmissionClient::Outcome>({
      {Tokens{"old-sesame"}, Tokens{"new-sesame", "old-sesame"}, Accepted},
      {Tokens{"old-sesame", "new-sesame"}, Tokens{"new-sesame"}, Accepted},
      {Tokens{}, Tokens{}, Accepted},
      {Tokens{"old-sesame"}, Tokens{"new-sesame"}, WrongToken},
      {Tokens{}, Tokens{"new-sesame"}, WrongToken},
      {Tokens{"old-sesame"}, Tokens{}, WrongToken},
  }));
  AdmissionRig rig(ofRank, ofAggregator);
  CHECK((rig.toRank(rig.toAggregator(rig.begin())) == expected));
  CHECK(rig.overheard.find("sesame") == std::string::npos);
}

TEST_CASE("a rank asks again, but not for ever, if a busy aggregator drops its socket") {
  AdmissionRig rig({"sesame"}, {"sesame"});
  rig.begin();
  for (int reset = 0; reset < 3; ++reset) REQUIRE(!rig.resetRanksSocket());
  SECTION("and is then admitted") {
    CHECK((rig.toRank(rig.toAggregator(rig.lastRequest())) == AdmissionClient::Outcome::Accepted));
  }
  SECTION("or gives up") {
    std::optional<AdmissionClient::Outcome> outcome;
    for (int reset = 0; reset < 20 && !outcome; ++reset) outcome = rig.resetRanksSocket();
    CHECK((outcome == AdmissionClient::Outcome::SocketEnded));
  }
}

// A watch of one aggregator that has two addresses, and whose requests nobody answers unless the test does.
struct WatchRig : fabric::Entropy {
  WatchRig() {
    setup.entropy = {std::shared_ptr<void>(), this};
    setup.openBootstrap = [this] { return std::unique_ptr<fabric::Bootstrap>(mailbox = new Mailbox); };
    setup.aggregators = {{"both", {*base::IpAddress::parse("10.0.0.1"), *base::IpAddress::parse("10.0.0.2")}}};
    watch.emplace(setup);
  }
  uint64_t next() override { return 1; }

  Setup setup;
  Mailbox* mailbox = nullptr;  // the watch owns it
  std::optional<AggregatorWatch> watch;
};

TEST_CASE_METHOD(WatchRig, "an aggregator's address that drops packets does not hide its others") {
  std::set<std::string> asked;
  for (Time now{}; now < std::chrono::seconds(5); now += std::chrono::milliseconds(100)) {
    watch->poll(now);
    asked.insert(mailbox->lastAddress.text());
  }
  CHECK(asked == std::set<std::string>{"10.0.0.1", "10.0.0.2"});
}

TEST_CASE_METHOD(WatchRig, "a reply without a proof cannot claim another aggregator's id") {
  constexpr AggregatorId kOthersId = 7;
  watch->poll({});
  mailbox->deliver(encode(Preamble{}, Proven<AdmissionReply>{{AdmissionReply::Kind::Refused, kOthersId}}));
  watch->poll({});
  CHECK(!mailbox->arrived);
  CHECK(watch->find(std::array{kOthersId}).empty());
}

TEST_CASE("a proof is good only once, only for a while, and only for the message that it came with") {
  using Kind = AdmissionReply::Kind;
  AdmissionRig rig({"sesame"}, {"sesame"});
  const Message request = rig.begin();
  const auto kindOfReplyTo = [&](const Message& message) {
    return opened<AdmissionReply>(rig.toAggregator(message)).message.kind;
  };
  SECTION("a request twice") {
    CHECK(kindOfReplyTo(request) == Kind::Accepted);
    CHECK(kindOfReplyTo(request) == Kind::Challenge);
  }
  SECTION("a late request") {
    rig.time += std::chrono::minutes(1);
    CHECK(kindOfReplyTo(request) == Kind::Challenge);
  }
  SECTION("a request for another group") {
    Proven<AdmissionRequest> changed = opened<AdmissionRequest>(request);
    ++changed.message.group;
    CHECK(kindOfReplyTo(encode(Preamble{}, changed)) == Kind::WrongToken);
  }
  SECTION("a reply with another reducer's address") {
    Proven<AdmissionReply> changed = opened<AdmissionReply>(rig.toAggregator(request));
    changed.message.handle.back() ^= std::byte{1};
    CHECK((rig.toRank(encode(Preamble{}, changed)) == AdmissionClient::Outcome::WrongToken));
  }
  SECTION("the reply to an earlier request") {
    const Message earlier = rig.toAggregator(request);
    rig.begin();
    CHECK((rig.toRank(earlier) == AdmissionClient::Outcome::WrongToken));
  }
}

TEST_CASE("a running group gets the memory that it had, however full the aggregator has become") {
  const uint64_t slot = slotBytes(4, kMaxShardLimit);
  const AdmissionRequest request{.ranks = 4, .shardLimit = kMaxShardLimit, .slots = 12};
  CHECK(memoryForGroup(request, 100 << 20, 1 << 30).value() == 12 * slot);
  CHECK(memoryForGroup(request, 3 * slot, 1 << 30).value() == 3 * slot);
}

TEST_CASE("the number of groups grows in proportion to the memory, as does the number that can run at full speed") {
  const AdmissionRequest request{.ranks = GENERATE(1U, 8U), .shardLimit = kMinShardLimit};
  const auto groupsIn = [&](uint64_t total, bool atFullSpeed) {
    double groups = 0;
    uint64_t free = total;
    while (const std::optional<uint64_t> bytes = memoryForGroup(request, free, total)) {
      if (atFullSpeed && choosePlan({request.ranks, 4, *bytes}).value().isShortOfMemory()) break;
      free -= *bytes;
      ++groups;
    }
    return groups;
  };
  CHECK(groupsIn(32 << 20, false) / groupsIn(8 << 20, false) == Approx(4).epsilon(0.1));
  CHECK(groupsIn(uint64_t{4} << 30, true) / groupsIn(1 << 30, true) == Approx(4).epsilon(0.1));
}

}  // namespace
}  // namespace weft::coll
