// How RDMA NICs are chosen and grouped, from entries as fi_getinfo gives them and a folder that imitates sysfs.
#include <cstring>
#include <deque>
#include <filesystem>
#include <fstream>

#include "ofi/adapters.h"
#include "ofi/unused_nics.h"
#include "ofi/verbs_nics.h"
#include "ofi/verbs_order.h"
#include "unit/system_support.h"
#include "unit/topo_hosts.h"

namespace weft::test {
namespace {

using Catch::Contains;

struct RdmaNic {
  std::string name;
  std::string pciAddress = "0000:01:00.0";
  int gbps = 400;
  std::string linkLayer = "InfiniBand";
  std::vector<std::string> ips{};
};

// A host with libfabric 1.22, whose verbs provider gives no PCI address, and no speed above 100 Gbit/s.
class RdmaHost {
 public:
  explicit RdmaHost(std::vector<RdmaNic> nics) : nics_(std::move(nics)) {
    REQUIRE(mkdtemp(root_.data()) != nullptr);
    for (const RdmaNic& nic : nics_) plugIn(nic);
  }
  ~RdmaHost() { std::filesystem::remove_all(root_); }

  void write(const std::string& file, const std::string& line) const {
    std::filesystem::create_directories(std::filesystem::path(root_ + file).parent_path());
    std::ofstream(root_ + file) << line << '\n';
  }

  // Only to sysfs.
  void plugIn(const RdmaNic& nic) const {
    const std::string folder = "/sys/class/infiniband/" + nic.name;
    const std::string device = "/sys/devices/pci0000:00/0000:00:01.0/" + nic.pciAddress;
    write(folder + "/ports/1/state", "4: ACTIVE");
    write(folder + "/ports/1/rate", base::format("{} Gb/sec (4X NDR)", nic.gbps));
    write(device + "/vendor", provider == "efa" ? "0x1d0f" : "0x15b3");
    std::filesystem::create_directory_symlink(root_ + device, root_ + folder + "/device");
  }

  Result<ofi::ProviderInfo> choose(const base::Environment& environment = {}, bool withGpus = false) {
    std::vector<ofi::Info> entries;
    for (const RdmaNic& nic : nics_) {
      if (withGpus && nic.name.starts_with("mlx")) list(nic, FI_HMEM, entries);
    }
    for (const RdmaNic& nic : nics_) list(nic, 0, entries);
    ofi::ProviderInfo info;
    const auto chosen = ofi::chooseAdapters(std::move(entries), hintsFor(environment), {}, sysfs(), info);
    if (!chosen) return failure(chosen.error().status, chosen.error().message);
    return info;
  }

  static ofi::Hints hintsFor(const base::Environment& environment) {
    ofi::Hints hints;
    hints.nics.nics = base::lookUp(environment, "WEFT_NICS");
    hints.ib = ofi::IbSettings::read(environment);
    return hints;
  }
  [[nodiscard]] topo::RdmaSysfs sysfs() const { return topo::RdmaSysfs(root_); }

  std::string provider = "verbs";

 private:
  struct Entry {
    RdmaNic nic;
    sockaddr_storage source{};
    fi_device_attr device{};
    fi_link_attr link{};
    fid_nic adapter{};
    fi_domain_attr domain{};
    fi_fabric_attr fabric{};
    fi_info info{};
  };

  // One entry for each IP address, and one for the native address.
  void list(const RdmaNic& nic, uint64_t caps, std::vector<ofi::Info>& entries) {
    for (size_t index = 0; index <= nic.ips.size(); ++index) {
      Entry& entry = entries_.emplace_back(Entry{nic});
      entry.device.name = entry.domain.name = entry.nic.name.data();
      entry.link.speed = nic.gbps <= 100 ? static_cast<size_t>(nic.gbps) * 1'000'000'000 : 0;
      entry.link.network_type = entry.nic.linkLayer.data();
      entry.adapter.device_attr = &entry.device;
      entry.adapter.link_attr = &entry.link;
      entry.fabric.prov_name = provider.data();
      entry.info.caps = caps;
      entry.info.addr_format = index < nic.ips.size() ? FI_SOCKADDR : FI_SOCKADDR_IB;
      entry.source.ss_family = AF_IB;
      if (index < nic.ips.size()) {
        const base::SocketAddress address(ip(nic.ips[index].c_str()), 0);
        std::memcpy(&entry.source, address.raw(), address.size());
      }
      entry.info.src_addr = &entry.source;
      entry.info.src_addrlen = sizeof entry.source;
      entry.info.domain_attr = &entry.domain;
      entry.info.fabric_attr = &entry.fabric;
      entry.info.nic = &entry.adapter;
      entries.emplace_back(&entry.info, ofi::InfoDeleter{[](fi_info*) {}});
    }
  }

  std::string root_ = std::filesystem::temp_directory_path() / "weft-sysfs-XXXXXX";
  std::vector<RdmaNic> nics_;
  std::deque<Entry> entries_;
};

template <class Describe>
std::string eachNic(const ofi::ProviderInfo& info, Describe describe) {
  std::vector<std::string> texts;
  texts.reserve(info.nics.size());
  for (const ofi::NicInfo& nic : info.nics) texts.push_back(describe(nic));
  return base::join(texts, " ");
}
std::string namesOf(const ofi::ProviderInfo& info) {
  return eachNic(info, [](const ofi::NicInfo& nic) { return nic.nic.name; });
}
std::string addressesOf(const ofi::ProviderInfo& info) {
  return eachNic(info, [](const ofi::NicInfo& nic) { return nic.hasIp() ? nic.nic.ip.text() : "native"; });
}

// As in "a+b c" for two devices.
std::string devicesOf(const Machine& machine, std::vector<RdmaNic> nics) {
  const DescribedToHwloc described(machine);
  RdmaHost host(std::move(nics));
  const ofi::ProviderInfo info = take(host.choose());
  std::string text;
  for (const topo::NicGroup& group : ofi::groupAlikeNics(info.nics, topo::readPciTree())) {
    for (const size_t nic : group)
      text += (nic != group.front() ? "+" : text.empty() ? "" : " ") + info.nics[nic].nic.name;
  }
  return text;
}

TEST_CASE("PCI address and speed come from sysfs where libfabric gives none") {
  RdmaHost host({{"a", "0000:18:00.0"}, {"b", "0000:40:00.1/mlx5_core.sf.2", 200}, {"c", "virtual", 100}});
  host.provider = GENERATE("verbs", "efa");
  const auto describe = [](const ofi::NicInfo& nic) {
    return base::format("{}@{}", nic.nic.speedMbps, nic.pciAddress);
  };
  host.write("/sys/class/infiniband/c/ports/1/rate", "");
  CHECK(eachNic(take(host.choose()), describe) == "400000@0000:18:00.0 200000@0000:40:00.1 100000@0000:00:01.0");
  host.write("/sys/class/infiniband/a/ports/1/rate", "2.5 Gb/sec (1X SDR)");
  host.write("/sys/class/infiniband/b/ports/1/rate", "");
  CHECK_THAT(eachNic(take(host.choose()), describe), Catch::StartsWith("2500@0000:18:00.0 10000@"));
}

TEST_CASE("a DGX has a device for each GPU, and then one for each storage port") {
  std::vector<RdmaNic> nics;
  for (const std::string& address : dgxH100().nics()) nics.push_back({std::to_string(nics.size()), address});
  CHECK(devicesOf(dgxH100(), nics) == "0 1 2 3 4 5 6 7 8 9 10 11");
  nics[2].gbps = 200;  // a link that came up slow keeps its number
  CHECK(devicesOf(dgxH100(), nics) == "0 1 2 3 4 5 6 7 8 9 10 11");
}

TEST_CASE("a NIC of another speed or link layer is not fused with compute NICs") {
  const Machine machine = plainVm(GENERATE(0, 1), 4);
  const std::vector<std::string> slots = machine.nics();
  CHECK(devicesOf(machine, {{"a", slots[0]}, {"b", slots[1]}, {"c", slots[2]}}) == "a+b+c");
  const std::vector<RdmaNic> mixed{
      {"front", slots[0], 400, "Ethernet", {"10.0.0.1"}}, {"storage", slots[1], 200}, {"a", slots[2]}, {"b", slots[3]}};
  CHECK(devicesOf(machine, mixed) == "a+b front storage");
  CHECK(devicesOf(plainVm(2, 4), mixed) == "a b front storage");
}

TEST_CASE("no NIC is dropped for its name without a warning") {
  RdmaHost renamed({{"ibp1", at(1)}, {"ibp2", at(2)}, {"mlx5_0", at(3), 100}});
  const ofi::ProviderInfo all = take(renamed.choose({}, true));
  CHECK(namesOf(all) == "ibp1 ibp2 mlx5_0");
  CHECK((all.nics.back().info->caps & FI_HMEM) == 0);
  REQUIRE(all.warnings.size() == 1);
  CHECK_THAT(all.warnings[0], Contains("ibp1, ibp2 cannot take GPU memory") && Contains("without GPUDirect"));
  CHECK_THAT(ofi::gpuObstacleInNames(all.nics), Contains("on ibp1, ibp2:") && Contains("rdma dev set"));
  CHECK(namesOf(take(renamed.choose({{"NCCL_IB_HCA", "ibp"}}, true))) == "ibp1 ibp2");

  RdmaHost usual({{"hfi1_0", at(1), 100}, {"mlx5_0", at(2)}});
  const ofi::ProviderInfo some = take(usual.choose({}, true));
  CHECK(namesOf(some) == "mlx5_0");
  CHECK((some.info().caps & FI_HMEM) != 0);
  CHECK_THAT(base::join(some.warnings), Contains("hfi1_0 cannot take GPU memory") && Contains("uses only mlx5_0"));
  CHECK(take(usual.choose({{"NCCL_IB_HCA", "^hfi"}}, true)).warnings.empty());
  CHECK(take(usual.choose()).warnings.empty());
}

TEST_CASE("a NIC that libfabric does not list gets a warning, if this process could have used it") {
  RdmaHost host({{"mlx5_0"}});
  host.plugIn({"rail-1", at(2)});
  host.write("/sys/class/infiniband/rail-1/device/infiniband_verbs/uverbs1/dev", "231:193");
  CHECK(take(host.choose()).warnings.empty());
  host.write("/dev/infiniband/uverbs1", "");
  CHECK_THAT(base::join(take(host.choose()).warnings), Contains("going on without rail-1"));
  CHECK(take(host.choose({{"NCCL_IB_HCA", "mlx5"}})).warnings.empty());
}

TEST_CASE("InfiniBand NICs all use IP addresses or all do without") {
  const auto addresses = [](int gbps, std::vector<std::string> ips) {
    RdmaHost host(
        {{"a", at(1), 400, "InfiniBand", {"fe80::1", "10.0.0.1"}}, {"b", at(2), gbps, "InfiniBand", std::move(ips)}});
    return addressesOf(take(host.choose()));
  };
  CHECK(addresses(400, {"fd00::1", "10.0.1.1"}) == "10.0.0.1 10.0.1.1");
  CHECK(addresses(400, {}) == "native native");
  CHECK(addresses(400, {"fe80::2"}) == "native native");
  CHECK(addresses(100, {}) == "10.0.0.1 native");
}

TEST_CASE("a RoCE NIC without an IP address is passed over with a warning") {
  RdmaHost host({{"a", at(1), 400, "Ethernet", {"10.0.0.1"}}, {"b", at(2), 400, "Ethernet"}});
  const ofi::ProviderInfo info = take(host.choose());
  CHECK(addressesOf(info) == "10.0.0.1");
  CHECK_THAT(base::join(info.warnings), Contains("going on without b, as RoCE needs an IP address"));
  const auto none = host.choose({{"NCCL_IB_HCA", "b"}});
  REQUIRE_FALSE(none);
  CHECK_THAT(none.error().message, Contains("no IP address on b"));
}

TEST_CASE("NCCL's variables choose a RoCE port's address, or one warning says why not") {
  RdmaHost host({{"a", at(1), 400, "Ethernet", {"fe80::1", "10.0.0.1", "10.7.0.1", "fd00::1"}}});
  const auto setGid = [&](int index, const char* gid, const char* type) {
    host.write(base::format("/sys/class/infiniband/a/ports/1/gids/{}", index), gid);
    host.write(base::format("/sys/class/infiniband/a/ports/1/gid_attrs/types/{}", index), type);
  };
  setGid(1, "fe80:0000:0000:0000:0000:0000:0000:0001", "RoCE v2");
  setGid(4, "0000:0000:0000:0000:0000:ffff:0a07:0001", "IB/RoCE v1");
  setGid(5, "0000:0000:0000:0000:0000:ffff:0a07:0001", "RoCE v2");
  setGid(6, "0000:0000:0000:0000:0000:0000:0000:0000", "");
  const auto outcome = [&](const char* name, const char* value) {
    const ofi::ProviderInfo info = take(host.choose({{name, value}}));
    return addressesOf(info) + "|" + ofi::warningAbout(info.ib, info.nics, host.sysfs());
  };
  CHECK(outcome("NCCL_IB_GID_INDEX", "-1") == "10.0.0.1|");
  CHECK(outcome("NCCL_IB_GID_INDEX", " 0x5\r") == "10.7.0.1|");
  CHECK_THAT(outcome("NCCL_IB_GID_INDEX", "4"), Contains("10.7.0.1|") && Contains("default_roce_mode"));
  CHECK_THAT(outcome("NCCL_IB_GID_INDEX", "1"), Contains("10.0.0.1|NCCL_IB_GID_INDEX=1 has no effect on a"));
  CHECK_THAT(outcome("NCCL_IB_GID_INDEX", "6"), Contains("10.0.0.1|NCCL_IB_GID_INDEX=6 has no effect on a"));
  CHECK_THAT(outcome("NCCL_IB_GID_INDEX", "three"), Contains("=three is ignored, as it is not a number from 0 to 255"));
  CHECK(outcome("NCCL_IB_ADDR_RANGE", "10.7.0.0/16") == "10.7.0.1|");
  CHECK(outcome("NCCL_IB_ADDR_FAMILY", "af_inet6") == "fd00::1|");

  CHECK_THAT(outcome("NCCL_IB_TC", "106"),
             Contains("echo 106 >/sys/kernel/config/rdma_cm/NIC/ports/1/default_roce_tos"));
  host.write("/sys/kernel/config/rdma_cm/a/ports/1/default_roce_tos", "106");
  CHECK(outcome("NCCL_IB_TC", "106") == "10.0.0.1|");
}

TEST_CASE("NCCL's other variables are obeyed or named") {
  RdmaHost host({{"a"}});
  const ofi::ProviderInfo info = take(host.choose({{"NCCL_IB_TC", "106"},
                                                   {"NCCL_IB_GID_INDEX", "3"},
                                                   {"NCCL_IB_SL", "1"},
                                                   {"NCCL_IB_PKEY", "2"},
                                                   {"NCCL_IB_QPS_PER_CONNECTION", "0"},
                                                   {"NCCL_IB_TIMEOUT", "22"},
                                                   {"NCCL_IB_RETRY_CNT", "7"}}));
  CHECK_THAT(ofi::warningAbout(info.ib, info.nics, host.sysfs()),
             Contains("NCCL_IB_SL=1") && Contains("subnet manager") && Contains("NCCL_IB_PKEY=2") &&
                 Contains("CONNECTION=0 is ignored") && !Contains("NCCL_IB_TC") && !Contains("GID"));
  CHECK(base::join(info.ib.others) == "NCCL_IB_RETRY_CNT, NCCL_IB_TIMEOUT");

  using topo::LinkLayer;
  CHECK(info.ib.splitWritesAbove(LinkLayer::InfiniBand) == 8192);
  CHECK(info.ib.splitWritesAbove(LinkLayer::Ethernet) == SIZE_MAX);
  CHECK(ofi::IbSettings::read({{"NCCL_IB_ADAPTIVE_ROUTING", "0"}}).splitWritesAbove(LinkLayer::InfiniBand) == SIZE_MAX);
  CHECK(ofi::IbSettings::read({{"NCCL_IB_ADAPTIVE_ROUTING", "1"}, {"NCCL_IB_AR_THRESHOLD", "0"}})
            .splitWritesAbove(LinkLayer::Ethernet) == 0);
}

TEST_CASE("a fall to tcp is a warning only if an RDMA NIC has a link and the user has not ruled it out") {
  RdmaHost host({{"mlx5_0"}});
  const auto because = [](const char* reason) { return Error{Status::SystemError, reason}; };
  std::map<std::string, ofi::Rejection> rejected{
      {"verbs", because("is absent")}, {"efa", because("is broken")}, {"cxi", because("is old")}};
  const auto warning = [&](const base::Environment& environment = {}) {
    return ofi::warningAboutTcp(rejected, RdmaHost::hintsFor(environment), host.sysfs());
  };
  CHECK_THAT(warning(), Contains("(mlx5_0), as verbs is absent"));
  CHECK(ofi::warningAboutTcp({}, {}, host.sysfs()).empty());
  CHECK(warning({{"NCCL_IB_DISABLE", "1"}}).empty());
  CHECK(warning({{"WEFT_NICS", "eth"}}).empty());
  host.write("/sys/class/infiniband/mlx5_0/ports/1/state", "1: DOWN");
  CHECK(warning().empty());
  host.provider = "efa";
  host.plugIn({"rdmap16s27", at(2)});
  CHECK_THAT(warning({{"NCCL_IB_DISABLE", "1"}}), Contains("(rdmap16s27), as efa is broken"));
  host.write("/sys/class/cxi/cxi0/dev", "234:0");
  CHECK_THAT(warning(), Contains("(cxi0), as cxi is old"));
  rejected.at("cxi").cause = rejected.at("efa").cause = ofi::Rejection::Cause::Unwanted;
  CHECK(warning().empty());
}

TEST_CASE("a NIC that cannot be asked about its order is asked again, and then warned of") {
  const auto afterFailures = [](int failures) {
    ofi::ProviderInfo info;
    info.nics.emplace_back().nic.name = "mlx5_0";
    const Result<void> learnt = ofi::learnOrder(info, [&](const ofi::NicInfo&) -> Result<ofi::WriteOrder> {
      if (failures-- > 0) return failure(Status::SystemError, "ibv_modify_qp failed");
      return ofi::WriteOrder::Bytes128;
    });
    CHECK(learnt.has_value() == info.traits.landsInOrder128);
    return info;
  };
  const ofi::ProviderInfo recovered = afterFailures(2);
  CHECK((recovered.traits.landsInOrder128 && recovered.warnings.empty()));
  const ofi::ProviderInfo failed = afterFailures(100);
  CHECK_FALSE(failed.traits.landsInOrder128);
  REQUIRE(failed.warnings.size() == 1);
  CHECK_THAT(failed.warnings.front(), Contains("mlx5_0") && Contains("ibv_modify_qp") && Contains("NCCL_PROTO"));
}

}  // namespace
}  // namespace weft::test
