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
  traits.hasWrites = traits.hasTags = traits.cheapEndpoints = traits.cpuCopies = true;
  return traits;
}

fabric::Traits hardware() {
  fabric::Traits traits = tcp();
  traits.cheapEndpoints = traits.cpuCopies = false;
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

TEST_CASE("a protocol is unsafe only where a NIC may write it to a GPU out of order") {
  CHECK(valueAllowing(safeOn(tcp())).empty());
  fabric::Traits traits = hardware();
  CHECK(valueAllowing(safeOn(traits)) == "^LL128");
  traits.landsInOrder128 = true;
  CHECK(valueAllowing(safeOn(traits)).empty());
  traits.landsInOrder128 = false;
  traits.tearsWordsOnGpus = true;
  CHECK(valueAllowing(safeOn(traits)) == "Simple");
}

TEST_CASE("ranks that allow different protocols show each other different settings") {
  fabric::Traits traits = hardware();
  CHECK_THAT(planFor({}, traits).ncclInputs, Contains("LL on, LL128 off"));
  traits.tearsWordsOnGpus = true;
  CHECK_THAT(planFor({}, traits).ncclInputs, Contains("LL off, LL128 off"));
  traits.tearsWordsOnGpus = false;
  traits.landsInOrder128 = true;
  CHECK_THAT(planFor({}, traits).ncclInputs, Contains("LL on, LL128 on"));
  CHECK_THAT(planFor({{"NCCL_PROTO", "^LL128"}}, traits).ncclInputs, Contains("LL on, LL128 off"));
}

TEST_CASE("the user's NCCL_PROTO gets a warning if it allows what would be refused") {
  fabric::Traits traits = hardware();
  const auto warningFor = [&](const char* value) { return warningAboutNcclProto({{"NCCL_PROTO", value}}, traits); };
  CHECK(warningFor(" ").empty());
  CHECK(warningFor("LL,Simple").empty());
  CHECK_THAT(warningFor("^LL"), Contains("allows LL128") && Contains("set it to ^LL128"));
  traits.tearsWordsOnGpus = true;
  CHECK_THAT(warningFor("^LL128"), Contains("allows LL,") && Contains("set it to Simple"));
}

TEST_CASE("the tuner yields to another tuner, and to the user's channel variables") {
  const auto tunerWith = [](const char* name, const char* value) { return planFor({{name, value}}, tcp()).tuner; };
  CHECK(planFor({}, tcp()).tuner.mostChannels == 2);
  CHECK(tunerWith("NCCL_MAX_NCHANNELS", "8").mostChannels == 2);
  for (const char* name : {"NCCL_MAX_NCHANNELS", "NCCL_MAX_NRINGS", "NCCL_MAX_CTAS"}) {
    CHECK(tunerWith(name, "1").mostChannels == 1);
  }
  for (const char* name : {"NCCL_MIN_NCHANNELS", "NCCL_MIN_NRINGS", "NCCL_MIN_CTAS", "OFI_NCCL_NIC_DUP_CONNS"}) {
    CHECK(tunerWith(name, "4").mostChannels == 0);
    CHECK(tunerWith(name, "4").advisesSchedule);
  }
  CHECK(tunerWith("WEFT_PROTOCOL", "sendrecv").mostChannels == 0);
  CHECK(tunerWith("NCCL_TUNER_PLUGIN", "/opt/lib/libnccl-net-weft.so").isChosen);
  CHECK_FALSE(tunerWith("NCCL_TUNER_PLUGIN", "none").advisesSchedule);
  CHECK_FALSE(planTuner({}, tcp(), false, /*hasDefaultTuner=*/true).isChosen);
  CHECK_FALSE(planFor({}, hardware()).tuner.advisesSchedule);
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

TEST_CASE("a lower eager limit is taken") {
  const auto limitWith = [](const char* asked) {
    return planFor({{"OFI_NCCL_EAGER_MAX_SIZE", asked}}, tcp()).eagerBytes;
  };
  CHECK(limitWith("8192") == 8 * kKib);
  CHECK(limitWith("1048576") == 64 * kKib);
  CHECK(limitWith("-1") == 0);
}

TEST_CASE("the buffers of LL and LL128 are known by NCCL's sizes") {
  const auto sizesWith = [](const base::Environment& environment) {
    const link::LowLatencyBuffers sizes = planFor(environment, tcp()).lowLatencyBuffers;
    return std::pair(sizes.llBytes, sizes.ll128Bytes);
  };
  CHECK(sizesWith({}) == std::pair(512 * kKib, 4800 * kKib));
  CHECK(sizesWith({{"NCCL_LL_BUFFSIZE", "0x100000"}, {"NCCL_LL128_BUFFSIZE", "-2"}}) ==
        std::pair(1024 * kKib, 4800 * kKib));
  CHECK(sizesWith({{"NCCL_LL128_BUFFSIZE", "2457600"}}).second == 2400 * kKib);
}

TEST_CASE("registrations are shared unless OFI_NCCL_MR_CACHE_DISABLE is set") {
  CHECK(planFor({}, tcp()).sharesRegistrations);
  CHECK_FALSE(planFor({{"OFI_NCCL_MR_CACHE_DISABLE", "1"}}, tcp()).sharesRegistrations);
}

TEST_CASE("workers run only where they help") {
  CHECK(!planFor({}, tcp()).workers);
  CHECK(planFor({{"WEFT_WORKERS", "3"}}, tcp()).workers == 3U);
  CHECK(planFor({{"WEFT_WORKERS", "3"}}, hardware()).workers == 0U);
  CHECK(planFor({{"WEFT_PROTOCOL", "sendrecv"}}, tcp()).workers == 0U);
  CHECK(planFor({{"WEFT_PROTOCOL", "sendrecv"}, {"WEFT_WORKERS", "3"}}, tcp()).workers == 1U);
}

TEST_CASE("the bootstrap channel keeps to libfabric's port range") {
  const host::PortRange ports =
      planFor({{"FI_TCP_PORT_LOW_RANGE", "5000"}, {"FI_TCP_PORT_HIGH_RANGE", "5100"}}, tcp()).bootstrapPorts;
  CHECK(ports.low == 5000);
  CHECK(ports.high == 5100);
  CHECK(planFor({{"FI_TCP_PORT_LOW_RANGE", "5000"}}, tcp()).bootstrapPorts.high == 0);
}

}  // namespace
}  // namespace weft::plugin
