#include "cli/doctor/report.h"

#include "base/text.h"
#include "base/version.h"
#include "cli/console.h"
#include "cli/numbers.h"
#include "cli/transport_name.h"

namespace weft::cli {
namespace {

class DoctorText {
 public:
  explicit DoctorText(const DoctorReport& report) : report_(report) {}

  std::string compose() {
    addVersions();
    if (report_.libfabric) addProviders(*report_.libfabric);
    if (!report_.devices.empty()) addDevices();
    if (!report_.unusedNics.empty()) addUnusedNics();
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
    if (libfabric && !libfabric->whyBundled.empty())
      addFact("", "It came with Weft, and is used as " + libfabric->whyBundled);
  }

  void addProviders(const ofi::ProviderReport& survey) {
    addHeading("Providers");
    for (const auto& [provider, chosen, reason] : survey.entries) {
      std::string text =
          base::format("{}: it {}", chosen ? styled("chosen", Style::Green) : "passed over", withoutError(reason));
      // libfabric 1.17 has two providers for TCP.
      if (report_.provider == "net" && provider == "tcp") text = "passed over: it is called net in this libfabric";
      if (chosen && provider == "net") text += ", and is this libfabric's TCP";
      addFact(provider, text);
    }
  }

  // Leaves out the part of a provider's reason that the error repeats.
  [[nodiscard]] std::string withoutError(const std::string& reason) const {
    const size_t colon = reason.find(": ");
    if (report_.canStart() || colon == std::string::npos) return reason;
    const std::string detail = reason.substr(colon + 2, reason.rfind(". ") - colon - 2);
    const bool isRepeated = report_.problems.back().message.find(detail) != std::string::npos;
    return isRepeated ? reason.substr(0, colon) + "; see the error below" : reason;
  }

  void addDevices() {
    addHeading(base::format("Devices ({})", describeTransport(report_.provider, report_.protocol)));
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

  void addUnusedNics() {
    addHeading("Unused NICs");
    for (const DoctorReport::Nic& nic : report_.unusedNics) {
      std::vector<std::string> facts{nic.address,
                                     nic.speedMbps == 0 ? "" : base::format("{:g} Gbit/s", nic.speedMbps / 1000.0)};
      std::erase(facts, "");
      addFact(base::printable(nic.name), nic.remark + (facts.empty() ? "" : base::format(" ({})", base::join(facts))));
    }
  }

  void addHost() {
    addHeading("This host and environment");
    addFact("GPUDirect", describe(report_.gpuDirect, "works", "off"));
    addFact("dma-buf", describe(report_.dmaBuf, "works", "off"));
    if (report_.gin.reason == report_.hostRma.reason) {
      addFact("GIN, host RMA", describe(report_.gin, "work", "off"));
    } else {
      addFact("GIN", describe(report_.gin, "works", "off"));
      addFact("host RMA", describe(report_.hostRma, "works", "off"));
    }
    addFact("NCCL", describe(report_.foundByNccl, "would load " + report_.ncclLoads, "would not use Weft"));
    const std::string locked = report_.lockedBytes ? formatSize(*report_.lockedBytes) : "unlimited";
    addFact("locked memory", locked + (report_.lockedBytes && report_.overSockets ? " (TCP locks none)" : ""));
    addFact("descriptors", (report_.openFiles ? std::to_string(*report_.openFiles) : "unlimited"));
    if (const auto& all = report_.aggregators; !all.empty()) {
      const auto serving =
          std::ranges::count_if(all, [](const DoctorReport::Aggregator& it) { return it.serves.works; });
      addFact("aggregators", base::format("{} of {} would serve this job", serving, all.size()));
    }
    if (const auto& ports = report_.ports) {
      addFact("ports", base::format("{} to {}, of which {} are free", ports->low, ports->high, ports->free));
    }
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
