// What init makes of a host and its settings, and what it says about them.
#include <fcntl.h>
#include <linux/ethtool.h>
#include <linux/if_tun.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "functional/harness/network.h"
#include "functional/harness/options.h"
#include "functional/harness/transfer.h"
#include "functional/scenarios/scenario.h"

namespace weft::functional {
namespace {

// Lists are separated by '|', so that the tables below stay plain data.
std::vector<std::string> split(std::string_view list) {
  std::vector<std::string> items;
  for (size_t end = 0; !list.empty(); list.remove_prefix(std::min(end + 1, list.size()))) {
    end = std::min(list.find('|'), list.size());
    items.emplace_back(list.substr(0, end));
  }
  return items;
}

// A word with a leading '!' must be absent.
void checkWords(const std::string& line, std::string_view words) {
  for (const std::string& word : split(words)) {
    const bool wanted = !word.starts_with('!');
    if (contains(line, word.substr(wanted ? 0 : 1)) != wanted) fail(text("'", word, "' does not fit the line: ", line));
  }
}

// Defines `nic NAME ADDRESS` and `bridge NAME ADDRESS` for the hosts below.
constexpr const char* kHostTools = R"(
  cable() { ip link add name $1 up type veth peer name far-$1; ip link set far-$1 up; }
  address() { case $2 in *:*) ip address add $2 dev $1 nodad;; *) ip address add $2 dev $1;; esac
              until ip link show $1 | grep -q 'state UP'; do sleep 0.05; done; }
  nic() { cable $1; address $1 $2; }
  bridge() { ip link add name $1 up type bridge; cable in-$1; ip link set in-$1 master $1; address $1 $2; }
)";

constexpr const char* kBare = "";
constexpr const char* kOneNic = "nic eth0 10.77.0.1/24";
constexpr const char* kServer =
    "nic eth1 10.77.1.1/24; nic eth10 10.77.2.1/24; nic ens5 10.77.3.1/24; bridge docker0 172.17.0.1/16";
constexpr const char* kDualStack = "nic eth0 10.77.0.1/24; address eth0 fd77::1/64";

struct Start {
  const char* name;
  const char* host;
  const char* settings;
  const char* info;               // words of the INFO line; null if init must fail
  const char* warning = nullptr;  // words of the one warning, if any
};

constexpr std::array kStarts = {
    Start{"defaults", kServer, "", "provider |rdma|eth1 |10.77.1.1|eth10|10.77.2.1|ens5|10000|!docker0|!127.0.0.1"},
    Start{"loopback-only", kBare, "", "127.0.0.1"},
    Start{"bridge-only", "bridge docker0 172.17.0.1/16", "", "docker0|172.17.0.1|!127.0.0.1"},
    Start{"no-interface", "ip link set lo down", "", nullptr, "lo"},
    Start{"nic-down", "nic eth0 10.77.0.1/24; nic eth1 10.77.1.1/24; ip link set eth0 down", "", "eth1|!eth0"},
    Start{"ipv6-only", "nic eth0 fd77::1/64", "", "eth0|fd77::1|!127.0.0.1"},
    Start{"dual-stack", kDualStack, "", "10.77.0.1|!fd77::1"},
    Start{"socket-family", kDualStack, "NCCL_SOCKET_FAMILY=AF_INET6", "fd77::1|!10.77.0.1"},

    Start{"ifname-prefix", kServer, "NCCL_SOCKET_IFNAME=eth1", "eth1 |eth10|!ens5"},
    Start{"ifname-exact-list", kServer, "NCCL_SOCKET_IFNAME==eth1,ens5", "eth1 |ens5|!eth10"},
    Start{"ifname-exclude", kServer, "NCCL_SOCKET_IFNAME=^eth,docker", "ens5|!eth1|!docker0|!127.0.0.1"},
    Start{"ifname-exclude-exact", kServer, "NCCL_SOCKET_IFNAME=^=eth1,lo", "eth10|ens5|!eth1 "},
    Start{"ifname-bridge", kServer, "NCCL_SOCKET_IFNAME=docker0", "docker0|!eth1"},
    Start{"ifname-unknown", kServer, "NCCL_SOCKET_IFNAME=ib0", nullptr, "NCCL_SOCKET_IFNAME|ib0|eth10|ens5"},
    Start{"nics-override", kServer, "NCCL_SOCKET_IFNAME=eth|WEFT_NICS= ens5 ", "ens5|!eth1"},
    Start{"nics-subnet", kServer, "WEFT_NICS=10.77.2.0/23", "eth10|ens5|!eth1 |!standby"},
    Start{"nics-each-excluded", kServer, "WEFT_NICS=^=eth1,^ens5", "eth10|!ens5|!eth1 |!standby"},
    Start{"nics-one-unknown", kServer, "WEFT_NICS=ens5,eht1", "ens5|!eth1", "WEFT_NICS=|nothing matches eht1;"},
    Start{"ifname-exclude-unknown", kServer, "NCCL_SOCKET_IFNAME=^virbr,eht", "ens5", "nothing matches eht;"},
    Start{"tcp-iface", kServer, "FI_TCP_IFACE=eth1|NCCL_SOCKET_IFNAME=ens5", "eth1 |!eth10|!ens5"},
    Start{"tcp-iface-unknown", kServer, "FI_TCP_IFACE=eth", nullptr, "FI_TCP_IFACE=eth|eth10"},
    Start{"comm-id", kServer, "NCCL_COMM_ID=10.77.3.9:23456", "ens5|!eth1"},
    Start{"comm-id-elsewhere", kServer, "NCCL_COMM_ID=10.78.0.9:23456", "ens5|eth1 |eth10"},
    Start{"ib-settings", kOneNic, "NCCL_IB_DISABLE=1|NCCL_IB_HCA=mlx5|NCCL_IB_TC=106", "eth0"},
    Start{"nics-unknown", kServer, "WEFT_NICS=mlx5", nullptr, "WEFT_NICS|mlx5|eth10|ens5"},

    Start{"exclude-tcp-if", kServer, "OFI_NCCL_EXCLUDE_TCP_IF=lo,eth1", "eth10|ens5|!eth1 "},
    Start{"exclude-and-ifname", kServer, "OFI_NCCL_EXCLUDE_TCP_IF=eth1|NCCL_SOCKET_IFNAME=eth", "eth10|!ens5|!eth1 "},
    Start{"exclude-the-ifname", kServer, "OFI_NCCL_EXCLUDE_TCP_IF=ens5|NCCL_SOCKET_IFNAME=ens", "eth10|eth1 |!ens5"},
    Start{"exclude-all", kBare, "OFI_NCCL_EXCLUDE_TCP_IF=lo,docker0", nullptr, "OFI_NCCL_EXCLUDE_TCP_IF=lo"},
    Start{"ipv6-allowed", "nic eth0 fd77::1/64", "OFI_NCCL_USE_IPV6_TCP=1", "fd77::1"},
    Start{"ipv6-refused", "nic eth0 fd77::1/64; nic eth1 10.77.0.1/24", "OFI_NCCL_USE_IPV6_TCP=0", "eth1|!eth0"},

    Start{"provider-tcp", kOneNic, "FI_PROVIDER=tcp", "eth0|!ofi_rxm"},
    Start{"provider-rxm", kOneNic, "FI_PROVIDER=tcp;ofi_rxm", "eth0", "tcp;ofi_rxm|crash"},
    Start{"provider-rxm-not-in-full", kOneNic, "FI_PROVIDER=ofi_rxm", nullptr, "named in full"},
    Start{"provider-list", kOneNic, "FI_PROVIDER=efa,tcp", "eth0"},
    Start{"provider-excluded", kOneNic, "FI_PROVIDER=^cxi,efa", "eth0|!ofi_rxm"},
    Start{"provider-slow-by-name", kOneNic, "FI_PROVIDER=udp", "udp"},
    Start{"provider-absent", kOneNic, "FI_PROVIDER=efa", nullptr, "FI_PROVIDER|efa|tcp"},
    Start{"provider-unknown", kOneNic, "FI_PROVIDER=tpc", nullptr, "FI_PROVIDER|tpc|tcp"},
    Start{"provider-only-slow-ones", kOneNic, "FI_PROVIDER=^tcp,net", nullptr, "FI_PROVIDER"},

    Start{"case-and-spaces", kBare, "WEFT_PROTOCOL= SendRecv\t|WEFT_PEER_TIMEOUT= 5 |WEFT_WORKERS= 1", "sendrecv"},
    Start{"empty-means-unset", kBare,
          "WEFT_PROTOCOL=|WEFT_PEER_TIMEOUT=|WEFT_WORKERS= |WEFT_NICS=|NCCL_SOCKET_IFNAME=|NCCL_PROTO=", "rdma"},
    Start{"bad-protocol", kBare, "WEFT_PROTOCOL=udp", nullptr, "WEFT_PROTOCOL|udp|rdma|sendrecv"},
    Start{"bad-workers", kBare, "WEFT_WORKERS=-1", nullptr, "WEFT_WORKERS|-1|0 to"},
    Start{"bad-timeout", kBare, "WEFT_PEER_TIMEOUT=5x", nullptr, "WEFT_PEER_TIMEOUT|5x|seconds"},
    Start{"percent-signs", kBare, "WEFT_PROTOCOL=%s%s%d", nullptr, "%s%s%d"},
    Start{"misspelt", kBare, "WEFT_PROTOCL=sendrecv", "rdma", "WEFT_PROTOCL|WEFT_PROTOCOL"},

    Start{"proto-forces-ll128", kBare, "NCCL_PROTO=ll128", "rdma"},
};

void checkWorks(Net& net) {
  Ring loop(net);
  circulate(loop, messagesOf({8, 300'000}));
}

void starts(Rank& self, const Start& start) {
  shell(text(kHostTools, start.host));
  for (const std::string& setting : split(start.settings)) {
    const size_t equals = setting.find('=');
    setVariable(setting.substr(0, equals).c_str(), setting.substr(equals + 1));
  }
  const Log log;
  const std::unique_ptr<Net> net = loadNet(self.abi());
  const Result result = net->init();

  CHECK_EQ(log.warnings().size(), start.warning == nullptr ? 0 : 1);
  if (start.warning != nullptr) checkWords(log.warnings().front(), start.warning);
  if (start.info == nullptr) {
    int devices = 0;
    CHECK(result != Result::Success || (net->devices(devices) == Result::Success && devices == 0));
    return;
  }
  CHECK_OK(result);
  CHECK_EQ(log.infos().size(), 1);
  checkWords(log.infos().front(), start.info);
  checkWorks(*net);
}

// Of the virtual interfaces, only a tap lets its speed be set. It has carrier while its descriptor is open.
bool addTap(const std::string& name, const std::string& address, uint32_t mbits) {
  const int tap = open("/dev/net/tun", O_RDWR | O_CLOEXEC);
  if (tap < 0) return false;
  ifreq request{};
  name.copy(request.ifr_name, IFNAMSIZ - 1);
  request.ifr_flags = IFF_TAP;
  CHECK_EQ(ioctl(tap, TUNSETIFF, &request), 0);

  ethtool_cmd link{};
  link.cmd = ETHTOOL_SSET;
  link.duplex = DUPLEX_FULL;
  ethtool_cmd_speed_set(&link, mbits);
  request.ifr_data = reinterpret_cast<char*>(&link);
  const int control = socket(AF_INET, SOCK_DGRAM, 0);
  CHECK_EQ(ioctl(control, SIOCETHTOOL, &request), 0);
  close(control);
  shell(text("ip address add ", address, " dev ", name, "; ip link set ", name, " up"));
  return true;
}

void takesTheFastestInterfaces(Rank& self) {
  if (!addTap("eno1", "10.77.0.1/24", 1000)) skip("this user may not open /dev/net/tun");
  CHECK(addTap("ens1", "10.77.1.1/24", 100'000) && addTap("ens2", "10.77.2.1/24", 100'000));
  const Log log;
  int devices = 0;
  Properties properties;
  CHECK_OK(self.net().devices(devices));
  CHECK_OK(self.net().properties(0, properties));
  CHECK_EQ(devices, 1);
  CHECK_EQ(properties.speed, 200'000);
  checkWords(log.infos().at(0), "ens1|ens2|100000|(standby eno1)|!eno1 10.77");
}

// Rank 1 differs from rank 0 in something that both must agree on.
void refusesAnotherProtocol(Rank& self) {
  setVariable("WEFT_PROTOCOL", self.index() == 0 ? "rdma" : "sendrecv");
  const Listener listener(self.net());
  Connector connector(self.net(), passHandleBack(self, listener));
  const Log log;
  CHECK(connector.awaitError() != Result::Success);
  CHECK(!log.warnings({"rdma", "sendrecv"}).empty());
  self.barrier();
}

// libfabric's other TCP provider, whose endpoints all peers share.
void worksOverRxm(Rank& self) {
  setVariable("FI_PROVIDER", "tcp;ofi_rxm");
  Ring ring(self);
  circulate(ring);
}

}  // namespace

void addStartupScenarios(Scenarios& scenarios) {
  for (const Start& start : kStarts) {
    scenarios.push_back({text("startup/", start.name), 1, Untouched, [&start](Rank& self) { starts(self, start); }});
  }
  scenarios.push_back({"startup/traffic-over-rxm", 2, AnyProtocol, worksOverRxm});
  scenarios.push_back({"startup/fastest-interfaces", 1, Untouched, takesTheFastestInterfaces});
  scenarios.push_back({"startup/unequal-protocols", 2, Untouched, refusesAnotherProtocol});
}

}  // namespace weft::functional
