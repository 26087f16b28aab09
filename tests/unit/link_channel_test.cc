#include <algorithm>
#include <numeric>
#include <random>

#include "unit/link_support.h"
#include "unit/property.h"

namespace weft::link {
namespace {

std::vector<uint32_t> sendNumbers(LinkEnd& from, uint32_t count) {
  std::vector<uint32_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  for (const uint32_t number : numbers) from.channel.send(Numbered{number});
  return numbers;
}

TEST_CASE("control messages wait until the rails are ready") {
  LinkPair link(2);
  const std::vector<uint32_t> sent = sendNumbers(link.a, 3);
  CHECK(link.a.host.outbox.empty());
  link.run(100ms);
  CHECK(link.b.received == sent);
  CHECK(link.a.channel.allAcknowledged());
}

TEST_CASE("control messages arrive once and in order, though packets are lost, repeated and reordered") {
  test::checkProperty([] {
    LinkPair link(test::draw(1, 3));
    link.run(100ms);
    std::mt19937_64 random(test::drawBits());
    link.tamper = [&](std::deque<SentPacket>& packets) {
      for (size_t index = packets.size(); index-- > 0;) {
        if (random() % 8 == 0) packets.push_back(packets[index]);
      }
      std::erase_if(packets, [&](const SentPacket&) { return random() % 8 == 0; });
      std::shuffle(packets.begin(), packets.end(), random);
    };
    const std::vector<uint32_t> sent = sendNumbers(link.a, static_cast<uint32_t>(test::draw(1, 300)));
    for (int step = 0; step < 600 && !link.a.channel.allAcknowledged(); ++step) link.run(20ms);
    RC_ASSERT(link.b.received == sent);
    RC_ASSERT(link.a.channel.allAcknowledged());
  });
}

TEST_CASE("control messages that were lost with their rail are sent again on another") {
  LinkPair link(2);
  link.run(100ms);
  const size_t first = link.a.rails.table().controlRail().value();
  link.cutFromA.set(first);
  const std::vector<uint32_t> sent = sendNumbers(link.a, 5);
  link.run(100ms);
  CHECK(link.b.received.empty());
  link.run(400ms);
  CHECK(link.b.received == sent);
  CHECK(link.a.rails.table().controlRail() == 1 - first);
  CHECK(link.a.rails.table().counters(first).retransmissions == 5);
}

TEST_CASE("no more than a window of control packets is in flight, and a false acknowledgement does not open it") {
  LinkPair link(1);
  link.run(100ms);
  sendNumbers(link.a, 300);
  CHECK(link.a.host.outbox.size() == 256);
  link.a.channel.onAcknowledged(301);
  link.a.channel.service(false);
  CHECK(link.a.host.outbox.size() == 256);
  link.a.channel.onAcknowledged(10);
  link.a.channel.service(false);
  CHECK(link.a.host.outbox.size() == 266);
}

TEST_CASE("beside bulk data, messages that may wait share a send, but only for a moment") {
  LinkPair link(1);
  link.run(100ms);
  LinkEnd& end = link.a;
  end.host.makeSendsSystemCalls();
  const auto sendsAfter = [&](Time pause, bool isBulkUnderWay) {
    end.host.time += pause;
    end.device.clock.refresh();
    end.channel.send(Numbered{}, {}, true);
    end.channel.service(isBulkUnderWay);
    return end.host.outbox.size();
  };
  CHECK(sendsAfter(0us, true) == 1);
  CHECK(sendsAfter(10us, true) == 1);
  CHECK(sendsAfter(10us, true) == 1);
  CHECK(sendsAfter(30us, true) == 2);
  CHECK(sendsAfter(1us, false) == 3);
}

TEST_CASE("a reply carries the acknowledgement, so none is sent by itself") {
  LinkPair link(1);
  link.run(100ms);
  sendNumbers(link.a, 1);
  link.carry(link.a, link.b, {});
  CHECK(link.b.channel.owesAcknowledgement());
  sendNumbers(link.b, 1);
  link.b.channel.tick();
  link.b.channel.service(false);
  CHECK(link.b.host.outbox.size() == 1);
  link.carry(link.b, link.a, {});
  CHECK(link.a.channel.allAcknowledged());
}

}  // namespace
}  // namespace weft::link
