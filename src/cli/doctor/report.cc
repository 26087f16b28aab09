#include "cli/doctor/report.h"

#include "base/text.h"
#include "base/version.h"
#include "cli/console.h"
#include "cli/numbers.h"

namespace weft::cli {
namespace {

class DoctorText {
 public:
  explicit DoctorText(const DoctorReport& report) : report_(report) {}

  std::string compose() {
    addVersions();
    if (report_.libfabric) addProviders(*report_.libfabric);
    if (!report_.devices.empty()) addDevices();
    addHost();
    addProblems();
    return base::join(lines_, "\n");
  }

 private:
  void addVersions() {
    lines_.push_back(
        base::format("{} on {}", styled(base::format("Weft {}", base::version()), Style::Bold), report_.host));
    addFact("plugin", report_.pluginPath.empty() ? "not found" : report_.pluginPath);
    const auto& libfabric = report_.libfabric;
    addFact("libfabric", libfabric ? base::format("{}, {} (Weft was built with the headers of {})", libfabric->version,
                                                  libfabric->path, libfabric->headerVersion)
                                   : "not loaded");
  }

  void addProviders(const ofi::ProviderReport& survey) {
    addHeading("Providers");
    for (const auto& [provider, chosen, reason] : survey.entries) {
      addFact(provider, base::format("{}: it {}", chosen ? styled("chosen", Style::Green) : "passed over", reason));
    }
  }

  void addDevices() {
    addHeading(base::format("Devices ({}, protocol {})", report_.provider, report_.protocol));
    for (const topo::Branch& branch : report_.layout) {
      const bool namesNode = branch.numaNode != topo::kNoNumaNode && !branch.place.starts_with("NUMA");
      lines_.push_back("  " + branch.place + (namesNode ? base::format(", NUMA node {}", branch.numaNode) : ""));
      size_t left = branch.gpus.size() + branch.devices.size();
      for (const std::string& gpu : branch.gpus) addTreeLine("  ", --left, "GPU " + gpu);
      for (const size_t device : branch.devices) addDevice(device, --left);
    }
  }

  void addDevice(size_t index, size_t siblingsLeft) {
    const DoctorReport::Device& device = report_.devices[index];
    addTreeLine("  ", siblingsLeft,
                base::format("device {}: {}, {:g} Gbit/s{}", index, device.name, device.speedMbps / 1000.0,
                             device.gpuDirect.works ? ", GPUDirect" : ""));
    size_t left = device.nics.size() + device.standbys.size();
    const auto addNic = [&](const char* title, const DoctorReport::Nic& nic) {
      std::vector<std::string> facts{title + nic.name, nic.address, nic.pciAddress,
                                     base::format("{:g} Gbit/s", nic.speedMbps / 1000.0), nic.remark};
      std::erase(facts, "");
      addTreeLine(siblingsLeft > 0 ? "  |   " : "      ", --left, base::join(facts));
    };
    for (const DoctorReport::Nic& nic : device.nics) addNic("NIC ", nic);
    for (const DoctorReport::Nic& nic : device.standbys) addNic("standby ", nic);
  }

  void addHost() {
    addHeading("This host and environment");
    addFact("GPUDirect", describe(report_.gpuDirect, "works", "off"));
    addFact("dma-buf", describe(report_.dmaBuf, "works", "off"));
    addFact("NCCL", describe(report_.foundByNccl, "would load " + report_.ncclLoads, "would not use Weft"));
    addFact("locked memory", report_.lockedBytes ? formatSize(*report_.lockedBytes) +
                                                       " (tcp locks none; RDMA NICs need `ulimit -l unlimited`)"
                                                 : "unlimited");
    addFact("descriptors", (report_.openFiles ? std::to_string(*report_.openFiles) : "unlimited"));
  }

  void addProblems() {
    for (const Problem& problem : report_.problems) {
      const std::string label = problem.fatal ? styled("error:", Style::Red) : styled("warning:", Style::Yellow);
      lines_.push_back(base::format("\n{} {}\n  fix: {}", label, problem.message, problem.fix));
    }
    if (!report_.canStart()) return;
    const size_t warnings = report_.problems.size();
    lines_.push_back("\n" + styled(warnings == 0
                                       ? "The plugin starts, and there are no problems."
                                       : base::format("The plugin starts, with {}.", counted(warnings, "warning")),
                                   warnings == 0 ? Style::Green : Style::Yellow));
  }

  static std::string describe(const Capability& capability, const std::string& yes, std::string_view no) {
    return capability.works ? styled(yes, Style::Green) : base::format("{}, since {}", no, capability.reason);
  }

  void addHeading(std::string_view title) { lines_.push_back("\n" + styled(title, Style::Bold)); }
  void addFact(std::string_view name, std::string_view value) {
    lines_.push_back(base::format("  {:<14} {}", name, value));
  }
  void addTreeLine(std::string_view indent, size_t siblingsLeft, std::string_view text) {
    lines_.push_back(base::format("{}{} {}", indent, siblingsLeft > 0 ? "|--" : "`--", text));
  }

  const DoctorReport& report_;
  std::vector<std::string> lines_;
};

}  // namespace

std::string textOf(const DoctorReport& report) { return DoctorText(report).compose(); }

}  // namespace weft::cli
