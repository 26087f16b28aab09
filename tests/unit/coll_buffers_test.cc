#include <array>
#include <catch2/catch.hpp>
#include <memory>

#include "coll/rank/user_buffers.h"

namespace weft::coll {
namespace {

// An abort deregisters one buffer after another, and each time the unfinished calls are asked whether they use it.
TEST_CASE("a call's buffers outlive their registration") {
  std::array<std::byte, 64> memory{};
  Registration inner;
  const Owner comm = &memory;
  const auto registered = [&](size_t bytes) {
    auto registration = std::make_unique<UserRegistration>();
    registration->comm = comm;
    registration->memory = {memory.data(), bytes};
    registration->inner = &inner;
    return registration;
  };
  auto first = registered(64);
  UserBuffers buffers;
  REQUIRE(buffers.assign(comm, {0, 16}, std::array{Extent{memory.data(), 16, first.get()}}));
  first->memory = {};
  first.reset();
  CHECK(buffers.uses(*registered(64)));
  CHECK_FALSE(buffers.uses(*registered(32)));
}

}  // namespace
}  // namespace weft::coll
