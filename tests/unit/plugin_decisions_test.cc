#include <catch2/catch.hpp>

#include "plugin/nccl_proto.h"
#include "plugin/plan.h"

namespace weft::plugin {
namespace {

using base::Protocol;
using Catch::Contains;

constexpr size_t kKib = 1024;

fabric::Traits tcp() {
  fabric::Traits traits;
  traits.provider = "tcp";
  traits.maxSendBytes = size_t{1} << 40;
  traits.hasWrites = traits.hasTags = traits.cheapPorts = traits.cpuCopies = true;
  return traits;
}

fabric::Traits hardware() {
  fabric::Traits traits = tcp();
  traits.cheapPorts = traits.cpuCopies = false;
  traits.providerPicksKeys = traits.landsWholeWords = true;
  return traits;
}

Plan planFor(const base::Environment& environment, const fabric::Traits& traits) {
  return makePlan(environment, base::readSettings(environment).value(), traits);
}

TEST_CASE("NCCL_PROTO is read as NCCL reads it") {
  const auto [value, ll, ll128] = GENERATE(table<const char*, bool, bool>({
      {"Simple", false, false},
      {"ll", true, false},
      {"LL128,simple", false, true},
      {"^LL128", true, false},
      {"^ll,LL128", false, false},
      {"^Simple", true, true},
      {"allreduce:Simple", true, true},
      {"Simple;AllReduce:LL", true, false},
      {"^LL128;reduce:^LL", true, true},
      {"Simple;broadcast:LL128;broadcast:Simple", false, false},
      {"broadcast:LL;reduce:LL;allgather:LL;reducescatter:LL;allreduce:LL", true, false},
  }));
  INFO(value);
  CHECK(enabledBy(value) == LowLatencyProtocols{ll, ll128});
}

TEST_CASE("an unset NCCL_PROTO is set to exclude what is unsafe") {
  CHECK(guardNcclProto({}, tcp(), 64 * kKib).valueToSet == "^LL128");
  CHECK(guardNcclProto({{"NCCL_PROTO", " "}}, tcp(), 64 * kKib).valueToSet == "^LL128");
  CHECK(guardNcclProto({}, tcp(), 64 * kKib - 8).valueToSet == "Simple");
  CHECK(guardNcclProto({{"NCCL_LL_BUFFSIZE", "0x100000"}}, tcp(), 64 * kKib).valueToSet == "Simple");
  CHECK(guardNcclProto({{"NCCL_LL_BUFFSIZE", "65536"}}, tcp(), 8 * kKib).valueToSet == "^LL128");
  CHECK(guardNcclProto({{"NCCL_LL_BUFFSIZE", "-2"}}, tcp(), 8 * kKib).valueToSet == "Simple");

  fabric::Traits traits = hardware();
  CHECK(guardNcclProto({}, traits, 8 * kKib).valueToSet == "^LL128");
  traits.landsInOrder128 = true;
  CHECK(guardNcclProto({}, traits, 8 * kKib).valueToSet.empty());
}

TEST_CASE("the user's NCCL_PROTO is kept, with a warning if it is unsafe") {
  const auto warningFor = [](const char* value, size_t eagerBytes) {
    const ProtoGuard guard = guardNcclProto({{"NCCL_PROTO", value}}, tcp(), eagerBytes);
    CHECK(guard.valueToSet.empty());
    return guard.warning;
  };
  CHECK(warningFor("LL,Simple", 64 * kKib).empty());
  CHECK(warningFor("Simple", 0).empty());
  CHECK_THAT(warningFor("LL128", 64 * kKib), Contains("allows LL128") && Contains("set it to ^LL128"));
  CHECK_THAT(warningFor("LL", 8 * kKib), Contains("NCCL_LL_BUFFSIZE") && !Contains("LL128"));
}

TEST_CASE("LL is unsafe at any eager limit where words may tear on their way into a GPU") {
  fabric::Traits traits = tcp();
  traits.tearsWordsOnGpus = true;
  CHECK(guardNcclProto({}, traits, 64 * kKib).valueToSet == "Simple");
  CHECK_THAT(guardNcclProto({{"NCCL_PROTO", "^LL128"}}, traits, 64 * kKib).warning,
             Contains("whole in GPU memory") && Contains("set it to Simple"));
}

TEST_CASE("the protocol is rdma wherever the provider has writes") {
  fabric::Traits traits = tcp();
  CHECK(planFor({}, traits).protocol == Protocol::Rdma);
  CHECK(planFor({{"WEFT_PROTOCOL", "sendrecv"}}, traits).protocol == Protocol::SendRecv);
  traits.hasWrites = false;
  CHECK(planFor({}, traits).protocol == Protocol::SendRecv);
}

TEST_CASE("the eager limit follows the provider") {
  CHECK(planFor({}, tcp()).eagerBytes == 64 * kKib);
  fabric::Traits traits = hardware();
  CHECK(planFor({}, traits).eagerBytes == 64 * kKib);
  traits.maxSendBytes = 8 * kKib;
  CHECK(planFor({}, traits).eagerBytes == 8 * kKib - 128);
}

TEST_CASE("a lower eager limit is taken, unless it would leave LL on and unsafe") {
  const auto limitWith = [](const char* asked, const char* proto, const fabric::Traits& traits) {
    return planFor({{"OFI_NCCL_EAGER_MAX_SIZE", asked}, {"NCCL_PROTO", proto}}, traits).eagerBytes;
  };
  CHECK(limitWith("8192", "", tcp()) == 8 * kKib);
  CHECK(limitWith("1048576", "", tcp()) == 64 * kKib);
  CHECK(limitWith("-1", "Simple", tcp()) == 0);
  CHECK(limitWith("-1", "^LL128", tcp()) == 64 * kKib);
  CHECK(limitWith("-1", "^LL128", hardware()) == 0);
}

TEST_CASE("LL's buffer is known by its own size, even where collectives may not use it") {
  CHECK(planFor({}, tcp()).llBufferBytes == 512 * kKib);
  CHECK(planFor({{"OFI_NCCL_EAGER_MAX_SIZE", "32768"}}, tcp()).llBufferBytes == 512 * kKib);
  CHECK(planFor({{"NCCL_LL_BUFFSIZE", "1048576"}}, tcp()).llBufferBytes == 1024 * kKib);
}

TEST_CASE("workers run only where they help") {
  CHECK(!planFor({}, tcp()).workers);
  CHECK(planFor({{"WEFT_WORKERS", "3"}}, tcp()).workers == 3U);
  CHECK(planFor({{"WEFT_WORKERS", "3"}}, hardware()).workers == 0U);
  CHECK(planFor({{"WEFT_PROTOCOL", "sendrecv"}}, tcp()).workers == 0U);
  CHECK(planFor({{"WEFT_PROTOCOL", "sendrecv"}, {"WEFT_WORKERS", "3"}}, tcp()).workers == 1U);
}

TEST_CASE("the side channel keeps to libfabric's port range") {
  const host::PortRange ports =
      planFor({{"FI_TCP_PORT_LOW_RANGE", "5000"}, {"FI_TCP_PORT_HIGH_RANGE", "5100"}}, tcp()).sidePorts;
  CHECK(ports.low == 5000);
  CHECK(ports.high == 5100);
  CHECK(planFor({{"FI_TCP_PORT_LOW_RANGE", "5000"}}, tcp()).sidePorts.high == 0);
}

}  // namespace
}  // namespace weft::plugin
