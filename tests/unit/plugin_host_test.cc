// What the plugin does about the host that it finds itself on.
#include <linux/mempolicy.h>
#include <sys/mount.h>
#include <sys/syscall.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "base/file.h"
#include "host/numa.h"
#include "host/worker_domain.h"
#include "plugin/network_name.h"
#include "plugin/plan.h"
#include "plugin/platform.h"
#include "plugin/plugin.h"
#include "plugin/topology_file.h"
#include "unit/system_support.h"
#include "unit/topo_hosts.h"

namespace weft::plugin {
namespace {

using Catch::Contains;
using test::take;

base::Settings settingsOn(const char* instance, const base::Environment& environment = {}) {
  return withDefaults(take(base::readSettings(environment)), platformFor(instance, "efa"));
}

TEST_CASE("each kind of AWS instance has its defaults") {
  const auto [instance, latency, sendRecv, copies, variables] =
      GENERATE(table<const char*, float, bool, size_t, size_t>({
          {"p3dn.24xlarge", 150.0F, true, 4, 0},
          {"p4d.24xlarge", 75.0F, true, 1, 2},
          {"p4de.24xlarge", 75.0F, true, 1, 2},
          {"p5.4xlarge", 75.0F, true, 1, 0},
          {"p5.48xlarge", 75.0F, false, 1, 5},
          {"p5e.48xlarge", 75.0F, false, 1, 5},
          {"p5en.48xlarge", 35.0F, false, 1, 6},
          {"p6-b300.48xlarge", 35.0F, false, 1, 5},
          {"c5n.18xlarge", 75.0F, false, 1, 0},
          {"", 75.0F, false, 1, 0},
      }));
  INFO(instance);
  const base::Settings settings = settingsOn(instance);
  CHECK(settings.compat.netLatency == latency);
  CHECK(settings.protocol == (sendRecv ? std::optional(base::Protocol::SendRecv) : std::nullopt));
  CHECK(settings.compat.nicDupConns == copies);
  CHECK(missingVariables(platformFor(instance, "efa"), {}).size() == variables);
  CHECK(platformFor(instance, "tcp").latencyMicroseconds == 0);
  CHECK(missingVariables(platformFor(instance, "tcp"), {}).empty());
}

TEST_CASE("an instance's defaults yield to the user") {
  const base::Settings settings = settingsOn(
      "p3dn.24xlarge", {{"OFI_NCCL_PROTOCOL", "RDMA"}, {"OFI_NCCL_NET_LATENCY", "0"}, {"OFI_NCCL_NIC_DUP_CONNS", "1"}});
  CHECK(settings.protocol == base::Protocol::Rdma);
  CHECK(settings.compat.netLatency == 0.0F);
  CHECK(settings.compat.nicDupConns == 1U);
  CHECK(missingVariables(platformFor("p4d.24xlarge", "efa"), {{"NCCL_BUFFSIZE", "1"}}) ==
        base::Environment{{"NCCL_P2P_NET_CHUNKSIZE", "524288"}});
}

TEST_CASE("only a name that Weft does not answer to asks for another network") {
  for (const char* name : {"", "weft", "ofi", "AWS Libfabric"}) CHECK(!asksForAnotherNetwork(name));
  for (const char* name : {"Socket", "IB", "AWS", "OFI2"}) CHECK(asksForAnotherNetwork(name));
}

std::string topologyVariable() { return std::string(base::lookUp(base::currentEnvironment(), "NCCL_TOPO_FILE")); }

TEST_CASE("NCCL is pointed at the corrections, unless it has a topology file already") {
  unsetenv("NCCL_TOPO_FILE");
  TopologyFile file;
  CHECK(file.publish("", "").empty());
  CHECK(topologyVariable().empty());

  CHECK_THAT(file.publish("<system/>", "/dev/null"), Contains("leaving the topology file /dev/null"));
  CHECK(topologyVariable().empty());

  CHECK_THAT(file.publish("<system/>", ""), Contains("set NCCL_TOPO_FILE=/proc/"));
  for (int communicator = 0; communicator < 2; ++communicator) CHECK(base::readFile(topologyVariable()) == "<system/>");
  CHECK_THAT(topologyVariable(), !Contains("self"));

  TopologyFile childs;  // inherits the variable
  childs.publish("<other/>", "");
  CHECK(base::readFile(topologyVariable()) == "<other/>");
  CHECK(TopologyFile().publish("", "").empty());
  CHECK(topologyVariable().empty());

  setenv("NCCL_TOPO_FILE", "/proc/1/fd/7", 1);
  CHECK(file.publish("", "").empty());
  CHECK_THAT(file.publish("<system/>", ""), Contains("leaving the topology file /proc/1/fd/7"));
  CHECK(topologyVariable() == "/proc/1/fd/7");
  unsetenv("NCCL_TOPO_FILE");
}

// The whole plugin, started on what looks like an AWS instance. It needs the stand-in, and root in its namespaces.
class Instance {
 public:
  Instance(const char* productName, const test::Machine& machine) : described_(machine) {
    REQUIRE(unshare(CLONE_NEWNS) == 0);
    REQUIRE(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0);
    REQUIRE(mount("tmpfs", "/sys/class", "tmpfs", 0, nullptr) == 0);
    std::filesystem::create_directories("/sys/class/dmi/id");
    std::ofstream("/sys/class/dmi/id/product_name") << productName << '\n';
    setenv("STANDIN_NICS", std::to_string(machine.nics().size()).c_str(), 1);
    setenv("STANDIN_PCI", base::join(machine.nics(), " ").c_str(), 1);
    lines.clear();
    base::setLogSink([](base::LogLevel, const char* line) { lines.emplace_back(line); });
    REQUIRE(Plugin::instance().init({.netAbi = 12, .release = std::nullopt}, 0, owner_) == Status::Ok);
  }
  ~Instance() {
    Plugin::instance().finalize(owner_);
    base::setLogSink(nullptr);
    for (const char* name : {"NCCL_TOPO_FILE", "NCCL_BUFFSIZE", "NCCL_NET"}) unsetenv(name);
  }

  static std::vector<DeviceProperties> devices() {
    int count = 0;
    REQUIRE(Plugin::instance().countDevices(count) == Status::Ok);
    std::vector<DeviceProperties> all;
    for (int device = 0; device < count; ++device) {
      REQUIRE(Plugin::instance().describeDevice(device, all.emplace_back()) == Status::Ok);
    }
    return all;
  }

  static inline std::vector<std::string> lines;

 private:
  test::DescribedToHwloc described_;
  Owner owner_ = nullptr;
};

TEST_CASE("on p5, NCCL is shown eight devices of four NICs", "[.instances]") {
  setenv("NCCL_NVLS_CHUNKSIZE", "4096", 1);
  const Instance instance("p5.48xlarge", test::p5());
  const std::vector<DeviceProperties> devices = Instance::devices();
  REQUIRE(devices.size() == 8);
  CHECK(devices[7].name == std::string("lo28"));
  CHECK(devices[7].speedMbps == 400'000);
  CHECK(devices[7].latencyMicroseconds == 75);
  CHECK(devices[7].guid != devices[6].guid);
  CHECK_THAT(base::readFile(topologyVariable()),
             Contains(R"("0000:c6:00.0" link_speed="8.0 GT/s PCIe" link_width="67")"));
  CHECK(base::lookUp(base::currentEnvironment(), "NCCL_BUFFSIZE") == "8388608");
  CHECK(base::lookUp(base::currentEnvironment(), "NCCL_NVLS_CHUNKSIZE") == "4096");
  for (const std::string& line : Instance::lines) CHECK(line.size() <= 800);
  CHECK_THAT(base::join(Instance::lines), Contains("device 7: lo28"));
  Transport* transport = nullptr;
  CHECK(Plugin::instance().openDevice(7, transport) == Status::Ok);
}

TEST_CASE("on p4d, the protocol is sendrecv and the switches are restored", "[.instances]") {
  const Instance instance("p4d.24xlarge", test::p4d());
  CHECK(Instance::devices().size() == 4);
  CHECK_THAT(base::join(Instance::lines), Contains("protocol sendrecv"));
  CHECK_THAT(base::readFile(topologyVariable()), Contains("ffff:ff:04.0"));
}

TEST_CASE("an instance's defaults are not forced on another network", "[.instances]") {
  setenv("NCCL_NET", "Socket", 1);
  const Instance instance("p5.48xlarge", test::p5());
  CHECK(topologyVariable().empty());
  CHECK(std::getenv("NCCL_BUFFSIZE") == nullptr);
}

TEST_CASE("workers keep to their NUMA node only if it has a CPU for each") {
  const std::vector<unsigned> cpus{4, 5, 6, 7};
  CHECK(workerCpus(cpus, 2, 2) == cpus);
  CHECK(workerCpus(cpus, 2, 3).empty());
}

std::vector<unsigned> cpusOf(pid_t thread) {
  cpu_set_t set;
  REQUIRE(sched_getaffinity(thread, sizeof set, &set) == 0);
  std::vector<unsigned> cpus;
  for (unsigned cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &set)) cpus.push_back(cpu);
  }
  return cpus;
}

pid_t threadNamed(const std::string& name) {
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    if (base::readFile(task.path() / "comm") == name + "\n") return std::stoi(task.path().filename());
  }
  return 0;
}

TEST_CASE("a worker runs on its device's CPUs, and the caller stays where it was") {
  const std::vector<unsigned> before = cpusOf(0);
  const std::vector<unsigned> placement = host::allowedAmong(std::vector{before.back(), 5000U, 100'000U});
  REQUIRE(placement == std::vector{before.back()});

  const auto provider = take(ofi::chooseProvider({"tcp", {"=lo", "", {}}}));
  const auto share = std::make_shared<host::CallerShare>();
  for (int others = 0; others < 9; ++others) share->addWorker();
  const auto worker =
      take(host::makeWorkerDomain(take(provider->openDomain(0, ofi::WaitObject::Fd)), share, {0, placement}));
  const auto port = take(worker->openEndpoint(0, {}));
  const pid_t thread = threadNamed("weft-worker-9");
  REQUIRE(thread != 0);
  CHECK(test::eventually([&] { return cpusOf(thread) == placement; }));
  CHECK(cpusOf(0) == before);
}

int memoryPolicy() {
  int policy = -1;
  syscall(SYS_get_mempolicy, &policy, nullptr, 0UL, nullptr, 0UL);
  return policy;
}

TEST_CASE("a node is preferred for a while, and never over the user's policy") {
  if (memoryPolicy() != MPOL_DEFAULT) {
    WARN("this system has no memory policies, or has set one");
    return;
  }
  {
    const host::PreferredNode preferred(0);
    CHECK(memoryPolicy() == MPOL_PREFERRED);
  }
  CHECK(memoryPolicy() == MPOL_DEFAULT);

  const unsigned long nodes = 1;
  REQUIRE(syscall(SYS_set_mempolicy, MPOL_INTERLEAVE, &nodes, 64UL) == 0);
  { const host::PreferredNode preferred(0); }
  CHECK(memoryPolicy() == MPOL_INTERLEAVE);
  syscall(SYS_set_mempolicy, MPOL_DEFAULT, nullptr, 0UL);
}

}  // namespace
}  // namespace weft::plugin
