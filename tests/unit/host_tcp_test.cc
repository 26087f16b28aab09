#include "host/tcp.h"

#include <array>

#include "unit/system_support.h"

namespace weft::test {
namespace {

constexpr std::array<std::string_view, 2> kFrameTags{"aa", "ab"};
constexpr host::FrameFormat kTestFormat{kFrameTags, sizeof(uint32_t), size_t{1} << 20};

struct FramedPair {
  FramedPair() {
    std::array<int, 2> ends{};
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) == 0);
    sender.emplace(host::Descriptor::open([&] { return ends[0]; }), kTestFormat);
    receiver.emplace(host::Descriptor::open([&] { return ends[1]; }), kTestFormat);
  }

  // Empty at the end of the stream.
  std::optional<host::Frame> next() {
    std::optional<host::Frame> frame;
    REQUIRE(eventually([&] {
      if (sender) sender->flush();
      frame = receiver->receive();
      return frame || receiver->end();
    }));
    return frame;
  }

  std::optional<host::FramedSocket> sender;
  std::optional<host::FramedSocket> receiver;
};

TEST_CASE_METHOD(FramedPair, "frames arrive whole and in order, also when they exceed the kernel's buffers") {
  const std::string largest(kTestFormat.maxPayloadBytes, 'x');
  sender->queue("ab", largest);
  sender->queue("aa");
  const host::Frame first = next().value();
  CHECK((first.tag == "ab" && first.payload == largest));
  const host::Frame second = next().value();
  CHECK((second.tag == "aa" && second.payload.empty()));
  CHECK_FALSE(sender->hasOutput());
}

TEST_CASE_METHOD(FramedPair, "an unknown tag or an oversize frame ends the stream") {
  const bool oversize = GENERATE(false, true);
  sender->queue(oversize ? "aa" : "ac", std::string(oversize ? kTestFormat.maxPayloadBytes + 1 : 0, 'x'));
  sender->queue("aa");
  CHECK_FALSE(next());
  CHECK(receiver->end() == EPROTO);
  CHECK_FALSE(receiver->receive());
}

TEST_CASE_METHOD(FramedPair, "the last frame of a peer that has gone can be read after a failed write") {
  CHECK(sender->send("aa", "why") == 0);
  sender.reset();
  CHECK(receiver->send("aa") == EPIPE);
  CHECK_FALSE(receiver->hasOutput());
  CHECK(next().value().payload == "why");
  CHECK_FALSE(next());
  CHECK(receiver->end() == 0);
}

}  // namespace
}  // namespace weft::test
