// What a domain learns from its host: carrier, dead connections, and the supply of descriptors.
// The cases tagged [namespace] leave the process in new namespaces, so ofi_providers.test runs them apart.
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/mount.h>

#include <thread>

#include "base/text.h"
#include "ofi/descriptor_supply.h"
#include "topo/routes.h"
#include "unit/ofi_support.h"

namespace weft::test {
namespace {

using fabric::Supply;

void addCable(int number) {
  runShell(
      base::format("ip link add near{0} type veth peer name far{0} && ip address add 10.9.{0}.1/24 dev near{0} && "
                   "ip link set near{0} up && ip link set far{0} up",
                   number));
}

TEST_CASE("a domain knows which NICs have no carrier", "[.][namespace]") {
  REQUIRE(unshare(CLONE_NEWNET) == 0);
  addCable(0);
  addCable(1);
  const auto provider = take(ofi::chooseProvider({"", {"=near0,near1", "", {}}}));
  const auto open = [&] { return take(provider->openDomain(0, ofi::WaitObject::None)); };
  const auto domain = open();
  REQUIRE(domain->nics().size() == 2);
  const fabric::NicSet first = fabric::nicBit(domain->nics()[0].name == "near0" ? 0 : 1);
  const fabric::NicSet second = first ^ 3;
  const auto becomes = [&](int nics) { return eventually([&] { return domain->nicsWithoutCarrier() == nics; }); };
  REQUIRE(becomes(0));

  runShell("ip link set far1 down");
  CHECK(becomes(second));
  CHECK(open()->nicsWithoutCarrier() == second);
  runShell("ip link set near0 down");
  CHECK(becomes(first | second));
  runShell("ip link set far1 up && ip link set near0 name renamed && ip link set renamed up");
  CHECK(becomes(0));

  // More events than the socket holds, so that the one that matters is lost.
  runShell("(seq -f 'link set far0 mtu %g' 1500 3500; echo link delete near1) | ip -batch -");
  CHECK(becomes(second));
  addCable(1);
  CHECK(becomes(0));

  // The caller's namespace does not matter.
  runShell("ip link set renamed down");
  REQUIRE(unshare(CLONE_NEWNET) == 0);
  CHECK(becomes(first));
}

TEST_CASE("RDMA NICs in one subnet get a warning about ARP, until its commands have been run", "[.][namespace]") {
  REQUIRE(unshare(CLONE_NEWNET) == 0);
  addCable(0);
  addCable(1);
  const auto warningFor = [](const std::string& name) {
    const std::vector<topo::NetInterface> interfaces = take(topo::readInterfaces());
    const topo::NetInterface& own = *std::ranges::find(interfaces, name, &topo::NetInterface::name);
    return topo::checkArp(own.index, own.addresses.front(), interfaces);
  };
  const auto set = [](const char* name, int value) {
    runShell(base::format("for file in /proc/sys/net/ipv4/conf/*/{}; do echo {} >$file; done", name, value));
  };
  for (const char* name : {"arp_ignore", "arp_filter", "rp_filter"}) set(name, 0);
  CHECK(warningFor("near1").empty());
  runShell("ip -4 address flush dev near1 && ip address add 10.9.0.2/24 dev near1");
  CHECK_THAT(warningFor("near0"), Catch::Contains("near0 (10.9.0.1) is in one subnet with near1"));
  set("arp_ignore", 1);
  CHECK((warningFor("near0") + warningFor("near1")).empty());
  set("rp_filter", 1);  // near1 now drops ARP requests, since its replies would leave by near0
  CHECK(warningFor("near0").empty());
  set("arp_ignore", 0);
  const std::string warning = warningFor("near1");
  constexpr std::string_view kLead = "as root: ";
  REQUIRE(warning.find(kLead) != std::string::npos);
  runShell("PATH=$PATH:/usr/sbin:/sbin; set -e; " + warning.substr(warning.find(kLead) + kLead.size()));
  CHECK((warningFor("near0") + warningFor("near1")).empty());
}

TEST_CASE("a lost carrier shows at once, though the kernel holds back its event", "[.][namespace]") {
  REQUIRE(unshare(CLONE_NEWNET | CLONE_NEWNS) == 0);
  if (mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0 ||
      mount("sysfs", "/sys", "sysfs", 0, nullptr) != 0) {
    WARN("/sys cannot be mounted here");
    return;
  }
  // As on a real NIC, the events of a bridge are not urgent to the kernel. It has carrier while it has a port.
  addCable(0);
  runShell(
      "ip link add nic type bridge && ip address add 10.9.9.1/24 dev nic && ip link set far0 master nic && ip link set "
      "nic up");
  const auto provider = take(ofi::chooseProvider({"", {"=nic", "", {}}}));
  const auto domain = take(provider->openDomain(0, ofi::WaitObject::None));
  for (int flap = 0; flap < 3; ++flap) {
    REQUIRE(eventually([&] { return domain->nicsWithoutCarrier() == 0; }));
    runShell("ip link set far0 down");
    CHECK(domain->nicsWithoutCarrier() == 1);
    runShell("ip link set far0 up && ip link show far0 >/dev/null");
  }
}

TEST_CASE("a sender that vanishes in mid-message leaves no receive or descriptor held", "[.][namespace]") {
  REQUIRE(unshare(CLONE_NEWNET) == 0);
  runShell("ip link set lo up");
  Bytes message = pattern(32 * kMiB);
  Bytes space(message.size());
  CountingOp sent;
  CountingOp received;
  Pair pair(Driver::Caller);
  const size_t descriptors = openDescriptors();
  REQUIRE(pair.to.endpoint->receive(pair.to.buffer(space), received) == PostResult::Pending);
  pair.postUntilTaken([&] { return pair.from.endpoint->send(pair.peer, {message.data(), message.size()}, sent); });
  const auto pollReceiver = [&] { return pair.to.poll(), std::this_thread::sleep_for(1ms), received.total() > 0; };
  REQUIRE_FALSE(eventually(pollReceiver, 300ms));
  REQUIRE(space.front() == message.front());

  const int on = 1;  // a socket in repair mode closes without telling its peer
  REQUIRE(setsockopt(pair.sendersSocket(), IPPROTO_TCP, TCP_REPAIR, &on, sizeof on) == 0);
  pair.from.endpoint = take(pair.from.domain->openEndpoint(0, {}));
  CHECK(eventually(pollReceiver));
  CHECK(received.errors == 1);
  CHECK(openDescriptors() == descriptors);
}

TEST_CASE("the supply is judged by the share of the limit, unless thousands are free") {
  const auto judge = ofi::DescriptorSupply::judge;
  CHECK(judge(300, 1024) == Supply::Plenty);
  CHECK(judge(400, 1024) == Supply::Low);
  CHECK(judge(760, 1024) == Supply::Low);
  CHECK(judge(780, 1024) == Supply::Critical);
  CHECK(judge(2000, 1024) == Supply::Critical);
  CHECK(judge(60000, 65536) == Supply::Plenty);
  CHECK(judge(63000, 65536) == Supply::Low);
  CHECK(judge(65000, 65536) == Supply::Critical);
}

struct LimitedSide {
  LimitedSide() {
    getrlimit(RLIMIT_NOFILE, &before);
    const rlimit lower{limit, before.rlim_max};
    REQUIRE(setrlimit(RLIMIT_NOFILE, &lower) == 0);
  }
  ~LimitedSide() { setrlimit(RLIMIT_NOFILE, &before); }

  [[nodiscard]] bool becomes(Supply supply) const {
    return eventually([&] { return side.domain->endpointSupply() == supply; });
  }

  Side side{Driver::Caller};
  size_t limit = 3 * openDescriptors() + 60;
  rlimit before{};
};

TEST_CASE_METHOD(LimitedSide, "the supply counts the descriptors above a free one") {
  CHECK(becomes(Supply::Plenty));
  std::vector<host::Descriptor> held;
  while (openDescriptors() < limit * 9 / 10) {
    held.push_back(host::Descriptor::open([] { return socket(AF_UNIX, SOCK_STREAM, 0); }));
  }
  held.front().close();
  CHECK(becomes(Supply::Critical));
  while (openDescriptors() > limit / 2) held.pop_back();
  CHECK(becomes(Supply::Low));
  held.clear();
  CHECK(becomes(Supply::Plenty));
}

TEST_CASE_METHOD(LimitedSide, "the supply keeps up with a burst of endpoints in another domain") {
  if (!side.domain->traits().cheapEndpoints) return;
  const Side worker(Driver::Worker);
  std::vector<std::unique_ptr<fabric::Endpoint>> lanes;
  while (side.domain->endpointSupply() == Supply::Plenty) lanes.push_back(take(worker.domain->openEndpoint(0, {})));
  CHECK(openDescriptors() <= limit / 3 + 5);
}

}  // namespace
}  // namespace weft::test
