#include <algorithm>
#include <catch2/catch.hpp>
#include <deque>
#include <vector>

#include "base/crc32c.h"
#include "oracle/tensors.h"
#include "stripe/packed_stripe.h"
#include "stripe/packer.h"
#include "stripe/wire.h"
#include "unit/link_support.h"

namespace weft::stripe {
namespace {

using namespace std::chrono_literals;

// A sender that keeps a window of stripes in flight, each through a thread of its own and then through one link.
struct PackingModel {
  static constexpr size_t kStripe = size_t{256} * 1024;

  // In nanoseconds for a byte.
  double link = 0;
  double tcp = 0.45;  // on each thread
  double packing = 0.13;
  double ratio = 1.5;
  size_t threads = 6;
  size_t window = 16;

  // Returns the share of them that were packed.
  double send(size_t stripes) {
    size_t packed = 0;
    for (size_t sent = 0; sent < stripes; ++sent) {
      if (flights.size() == window) deliverOldest();
      const bool packs = governor.shouldPack();
      packed += packs ? 1 : 0;
      const auto wireBytes = static_cast<size_t>(kStripe / (packs ? ratio : 1));
      const fabric::Time took = timeFor(packs ? kStripe : 0, packing);
      const size_t thread = posted++ % threads;
      threadFreeAt[thread] = std::max(threadFreeAt[thread], now) + 2 * took + timeFor(wireBytes, tcp);
      linkFreeAt = std::max(linkFreeAt + timeFor(wireBytes, link), threadFreeAt[thread]);
      governor.onPosted(thread, now);
      flights.push_back({{kStripe, wireBytes, now, took}, thread, linkFreeAt});
    }
    return static_cast<double>(packed) / static_cast<double>(stripes);
  }

  static fabric::Time timeFor(size_t bytes, double each) {
    return fabric::Time(static_cast<int64_t>(static_cast<double>(bytes) * each));
  }
  void deliverOldest() {
    now = flights.front().arrivesAt;
    governor.onDelivered(flights.front().delivery, now);
    governor.onEnded(flights.front().thread, now);
    flights.pop_front();
  }

  struct Flight {
    PackGovernor::Delivery delivery;
    size_t thread;
    fabric::Time arrivesAt;
  };
  PackGovernor governor{};
  std::deque<Flight> flights{};
  std::array<fabric::Time, link::kMaxWorkers> threadFreeAt{};
  fabric::Time linkFreeAt{};
  fabric::Time now = 1s;
  size_t posted = 0;
};

TEST_CASE("stripes are packed while the link is the limit, and stay so when that has raised the rate") {
  PackingModel model{.link = GENERATE(0.8, 8.0), .ratio = GENERATE(1.2, 1.5, 3.0), .threads = GENERATE(1U, 3U, 6U)};
  CAPTURE(model.link, model.ratio, model.threads);
  model.send(400);
  CHECK(model.send(10'000) > 0.96);
}

TEST_CASE("three threads pack at 10 Gbit/s, even if they read their stripes from slow memory") {
  PackingModel model{.link = 0.8, .packing = GENERATE(0.2, 0.3), .ratio = GENERATE(1.2, 1.5), .threads = 3};
  CAPTURE(model.packing, model.ratio);
  model.send(400);
  CHECK(model.send(10'000) > 0.96);
}

// Values that pack far better would save TCP more time than packing them takes.
TEST_CASE("hardly any are packed while the CPU is the limit, however fast that is") {
  const double slowdown = GENERATE(0.3, 1.0, 10.0);
  PackingModel model{.tcp = 0.45 * slowdown, .packing = 0.13 * slowdown, .ratio = GENERATE(1.2, 1.5)};
  model.threads = GENERATE(1U, 6U);
  CAPTURE(slowdown, model.ratio, model.threads);
  model.send(400);
  CHECK(model.send(10'000) < 0.02);
}

TEST_CASE("packing follows a link that changes its speed") {
  PackingModel model{.ratio = GENERATE(1.2, 1.5)};
  for (const double link : {0.8, 0.0, 0.8, 0.0}) {
    model.link = link;
    model.send(8000);
    const double share = model.send(2000);
    CAPTURE(model.ratio, link, share);
    CHECK((link == 0 ? share < 0.02 : share > 0.96));
  }
}

TEST_CASE("a packed stripe is unpacked only if it is intact and its immediate data is its own") {
  const std::vector<std::byte> source = oracle::kTensors[0].make(kSmallestBlock);
  const uint32_t plain = ImmediateData{7, {0, 1}}.encode();
  const uint32_t packed = plain | ImmediateData::kPackedBit;
  std::vector<std::byte> place(source.size());
  const size_t bytes = packStripe(source, plain, place);
  REQUIRE(bytes > 0);
  fabric::Completion write{.value = packed, .checksum = base::crc32c(std::span(place).first(bytes), packed)};

  SECTION("intact") {
    unpackStripe(place, write);
    CHECK((place == source));
    CHECK(write.value == plain);
    CHECK(write.checksum == base::crc32c(source, plain));
    return;
  }
  SECTION("a damaged byte") { place[GENERATE(0U, 3U, 4U, 8U, 5000U)] ^= std::byte{0x40}; }
  SECTION("another write's immediate data") { write.value ^= 1U << 16; }
  const std::vector<std::byte> before = place;
  unpackStripe(place, write);
  CHECK((place == before));
  CHECK(ImmediateData::decode(write.value).isPacked);
}

TEST_CASE("the buffers for packing are bounded, and free ones make way for those of another size") {
  link::RecordingHost host(1, true);
  link::Setup setup = host.setup();
  setup.packing = base::Packing::Always;
  Packer packer(setup);
  for (const size_t bytes : {size_t{1} << 20, size_t{1} << 18}) {
    std::vector<Packer::Post> posts(300);
    for (Packer::Post& post : posts) post = packer.begin(0, bytes, true);
    const auto unpacked = static_cast<size_t>(std::ranges::count(posts, nullptr, &Packer::Post::buffer));
    CHECK(posts.size() - unpacked == Packer::kMostBufferBytes / bytes);
    for (const Packer::Post& post : posts) packer.end(post);
  }
}

}  // namespace
}  // namespace weft::stripe
