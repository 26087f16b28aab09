// What job scripts written for aws-ofi-nccl rely on: its names for the network, and its settings.

#include "functional/harness/network.h"
#include "functional/harness/options.h"
#include "functional/harness/transfer.h"
#include "functional/scenarios/scenario.h"

namespace weft::functional {
namespace {

void answersTo(Rank& self, const char* asked, const char* name) {
  setVariable("NCCL_NET", asked);
  for (const int abi : kAbiVersions) CHECK_EQ(loadNet(abi)->name(), name);
  Ring loop(self.net());
  circulate(loop, messagesOf({8}));
}

void remarksOnOtherSettings(Rank& self) {
  const std::vector ignored{"OFI_NCCL_RDMA_MIN_POSTED_BOUNCE_BUFFERS", "OFI_NCCL_MIN_STRIPE_SIZE",
                            "OFI_NCCL_CQ_READ_COUNT", "OFI_NCCL_MR_KEY_SIZE"};
  for (const char* name : ignored) setVariable(name, "junk");
  const Log log;
  Ring loop(self.net());
  circulate(loop);
  CHECK_EQ(log.infos({"OFI_NCCL_"}).size(), ignored.size());
  for (const char* name : ignored) CHECK_EQ(log.infos({name, "ignored"}).size(), 1);
  log.checkNoWarning();
}

std::vector<Properties> allProperties(Net& net) {
  int count = 0;
  CHECK_OK(net.devices(count));
  std::vector<Properties> all(static_cast<size_t>(count));
  for (int device = 0; device < count; ++device) CHECK_OK(net.properties(device, all[static_cast<size_t>(device)]));
  return all;
}

void showsCopiesAndLatency(Rank& self) {
  setVariable("OFI_NCCL_NIC_DUP_CONNS", "3");
  setVariable("OFI_NCCL_NET_LATENCY", "37.5");
  const std::vector<Properties> all = allProperties(self.net());
  CHECK_EQ(all.size(), 3);
  for (size_t device = 0; device < all.size(); ++device) {
    const Properties& next = all[(device + 1) % all.size()];
    CHECK(all[device].name != next.name && all[device].guid != next.guid && all[device].speed == next.speed);
    CHECK(all[device].latency == 37.5F);
  }
  Listener listener(self.net(), 2);
  Ring loop(Connector(self.net(), listener.handle(), 1), listener);
  circulate(loop);
}

// How many of this host's NICs carry a real part of one message, once all lanes are open. Standbys carry some probes.
size_t nicsUsedFor(Rank& self, const Network& network, size_t bytes, int device = 0) {
  Comm comm = connectRanks(self, 0, 1, device);
  Transfer(comm, messagesOf({kMiB}, 4)).finish();
  const auto count = [&](size_t nic) { return network.traffic(nic).sent + network.traffic(nic).received; };
  std::vector<uint64_t> before(network.nics().size());
  for (size_t nic = 0; nic < before.size(); ++nic) before[nic] = count(nic);
  self.barrier();
  Transfer(comm, messagesOf({bytes})).finish();
  self.barrier();
  size_t used = 0;
  for (size_t nic = 0; nic < before.size(); ++nic) used += count(nic) - before[nic] >= bytes / 6 ? 1U : 0U;
  return used;
}

void cutsDevicesToTheRailCount(Rank& self) {
  setVariable("OFI_NCCL_FORCE_NUM_RAILS", "2");
  const Network network(self, rails(self, 3, 200));
  const std::vector<Properties> all = allProperties(self.net());
  CHECK_EQ(all.size(), 2);
  CHECK_EQ(all[0].speed, 2 * all[1].speed);
  CHECK_EQ(nicsUsedFor(self, network, 16 * kMiB, 0), 2);
  // On a busy host the first device may be probing its rails meanwhile.
  CHECK_IF_ALONE(nicsUsedFor(self, network, 16 * kMiB, 1) == 1);
}

// A send that is eager finishes with no receive posted.
void limitsEagerMessages(Rank& self, const char* setting, size_t limit) {
  setVariable("OFI_NCCL_EAGER_MAX_SIZE", setting);
  Ring loop(self.net());
  Transfer small(loop.out, messagesOf({limit}));
  small.finish();
  Transfer(loop.in, messagesOf({limit})).finish();

  Transfer large(loop.out, messagesOf({limit + 1}));
  repeatFor(0.1, [&] { large.step(); });
  CHECK(large.posted() == 1 && !large.finished());
  Transfer receive(loop.in, messagesOf({limit + 1}));
  finishTogether({&large, &receive});
  circulate(loop);
}

}  // namespace

void addDropInScenarios(Scenarios& scenarios) {
  for (const auto& names : {std::pair("libfabric", "Libfabric"), std::pair("aws LIBFABRIC", "AWS Libfabric"),
                            std::pair("Ofi", "OFI"), std::pair("WEFT", "weft"), std::pair("Socket", "weft")}) {
    scenarios.push_back({text("drop-in/network-", names.first), 1, Untouched,
                         [names](Rank& self) { answersTo(self, names.first, names.second); }});
  }
  scenarios.push_back({"drop-in/other-settings", 1, AnyMode, remarksOnOtherSettings});
  scenarios.push_back({"drop-in/copies-and-latency", 1, Untouched, showsCopiesAndLatency});
  scenarios.push_back({"drop-in/rail-count", 2, Rdma, cutsDevicesToTheRailCount});
  scenarios.push_back(
      {"drop-in/eager-limit", 1, AnyProtocol, [](Rank& self) { limitsEagerMessages(self, "8192", 8192); }});
  scenarios.push_back({"drop-in/eager-off", 1, AnyProtocol, [](Rank& self) { limitsEagerMessages(self, "-1", 0); }});
}

}  // namespace weft::functional
