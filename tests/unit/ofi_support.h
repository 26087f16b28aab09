// Two endpoints on the NIC named lo, of the provider that FI_PROVIDER leads to.
#pragma once

#include <algorithm>
#include <cstring>

#include "base/environment.h"
#include "host/worker_domain.h"
#include "ofi/efa_release.h"
#include "ofi/provider.h"
#include "unit/system_support.h"

namespace weft::test {

using fabric::PostResult;
using Bytes = std::vector<std::byte>;
using namespace std::chrono_literals;

inline constexpr size_t kMiB = size_t{1} << 20;

enum class Driver : uint8_t { Caller, Worker };

inline Bytes pattern(size_t size) {
  Bytes bytes(size);
  constexpr size_t kPeriod = 251;
  for (size_t i = 0; i < std::min(size, kPeriod); ++i) bytes[i] = static_cast<std::byte>(i + 1);
  for (size_t done = kPeriod; done < size; done *= 2)
    std::memcpy(&bytes[done], bytes.data(), std::min(done, size - done));
  return bytes;
}

inline std::string namedProvider() { return std::string(base::lookUp(base::currentEnvironment(), "FI_PROVIDER")); }
// verbs has no workers, and has tags only on request.
inline bool onVerbs() { return namedProvider() == "verbs"; }

inline ofi::EfaRelease loadedRelease() { return {take(ofi::Library::load())->version()}; }

inline std::unique_ptr<ofi::Provider> loopbackProvider(base::IpAddress::Family family = {}) {
  const ofi::BulkCaps bulkCaps =
      namedProvider().starts_with("verbs") ? ofi::BulkCaps::Tags : ofi::BulkCaps::WritesOrTags;
  ofi::Hints hints{namedProvider(), {"=lo", "", family}, bulkCaps};
  hints.ib = ofi::IbSettings::read(base::currentEnvironment());
  return take(ofi::chooseProvider(hints));
}

inline std::unique_ptr<fabric::Domain> openLoopback(Driver driver, base::IpAddress::Family family) {
  const auto provider = loopbackProvider(family);
  if (driver == Driver::Caller) return take(provider->openDomain(0, ofi::WaitObject::None));
  return take(host::makeWorkerDomain(take(provider->openDomain(0, ofi::WaitObject::Fd)),
                                     std::make_shared<host::CallerShare>()));
}

struct CountingOp final : fabric::Operation {
  void complete(const fabric::Completion& completion) override {
    ++(completion.error == 0 ? successes : errors);
    value = completion.value;
    checksum = completion.checksum;
  }
  [[nodiscard]] size_t total() const { return successes + errors; }

  size_t successes = 0;
  size_t errors = 0;
  uint32_t value = 0;
  uint32_t checksum = 0;
};

struct Side {
  explicit Side(Driver driver, base::IpAddress::Family family = {})
      : domain(openLoopback(driver, family)), endpoint(take(domain->openEndpoint(0, {}))) {}

  // Returns whether the poll was short.
  bool poll() {
    std::array<fabric::Completion, 16> batch;
    const size_t count = domain->poll(batch);
    for (const fabric::Completion& completion : std::span(batch).first(count)) {
      if (completion.operation != nullptr) {
        completion.operation->complete(completion);
      } else {
        immediates.push_back(completion.value);
        lastWriteChecksum = completion.checksum;
      }
    }
    return count < batch.size();
  }
  void pollUntilShort() {
    while (!poll()) continue;
  }

  fabric::Buffer buffer(Bytes& bytes, fabric::Access access = fabric::Access::Local) {
    regions.push_back(take(domain->registerMemory({bytes.data(), bytes.size()}, access, regions.size() + 1)));
    return {bytes.data(), bytes.size(), regions.back().get()};
  }
  fabric::WriteTarget expose(Bytes& bytes, size_t offset, uint32_t immediate) {
    const fabric::Buffer whole = buffer(bytes, fabric::Access::RemoteWrite);
    const uint64_t start = domain->traits().virtualAddresses ? reinterpret_cast<uint64_t>(bytes.data()) : 0;
    return {start + offset, whole.region->key(0), immediate};
  }
  [[nodiscard]] base::SocketAddress socketAddress() const {
    return base::SocketAddress::read(endpoint->address().bytes.data(), endpoint->address().size).value();
  }

  std::unique_ptr<fabric::Domain> domain;
  std::vector<std::unique_ptr<fabric::Region>> regions;
  std::unique_ptr<fabric::Endpoint> endpoint;
  std::vector<uint32_t> immediates;
  uint32_t lastWriteChecksum = 0;
};

struct Pair {
  explicit Pair(Driver driver, base::IpAddress::Family family = {})
      : from(driver, family), to(driver, family), peer(take(from.endpoint->insertAddress(to.endpoint->address()))) {}

  template <class Condition>
  bool pollUntil(Condition condition, std::chrono::milliseconds limit = 30s) {
    return eventually([&] { return from.poll(), to.poll(), condition(); }, limit);
  }
  void pollFor(std::chrono::milliseconds time) {
    pollUntil([] { return false; }, time);
  }
  template <class Post>
  PostResult postUntilTaken(Post post) {
    PostResult result = PostResult::Busy;
    REQUIRE(pollUntil([&] { return (result = post()) != PostResult::Busy; }));
    REQUIRE(result != PostResult::Failed);
    return result;
  }

  void exchange(size_t size) {
    Bytes message = pattern(size);
    Bytes space(size + 8);
    CountingOp sent;
    CountingOp received;
    const fabric::Buffer source = from.buffer(message);
    REQUIRE(to.endpoint->receive(to.buffer(space), received) == PostResult::Pending);
    const size_t expected =
        postUntilTaken([&] { return from.endpoint->send(peer, source, sent); }) == PostResult::Pending ? 1 : 0;
    REQUIRE(pollUntil([&] { return received.total() == 1 && sent.total() == expected; }));
    REQUIRE(sent.errors + received.errors == 0);
    REQUIRE(received.value == size);
    REQUIRE(std::equal(message.begin(), message.end(), space.begin()));
  }

  // The provider's own, once `from` has connected.
  [[nodiscard]] int sendersSocket() const {
    for (int descriptor = 0; descriptor < 1024; ++descriptor) {
      sockaddr_storage remote{};
      socklen_t size = sizeof remote;
      if (getpeername(descriptor, reinterpret_cast<sockaddr*>(&remote), &size) != 0) continue;
      const auto address = base::SocketAddress::read(&remote, size);
      if (address && address->port() == to.socketAddress().port()) return descriptor;
    }
    return -1;
  }

  Side from;
  Side to;
  fabric::PeerAddr peer;
};

#define EITHER_DRIVER (onVerbs() ? Driver::Caller : GENERATE(Driver::Caller, Driver::Worker))

}  // namespace weft::test
