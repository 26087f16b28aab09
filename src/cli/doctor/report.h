// What the doctor found, as the text and the JSON both show it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ofi/provider_report.h"
#include "topo/layout.h"

namespace weft::cli {

struct Problem {
  bool fatal = false;  // the plugin cannot start
  std::string message;
  std::string fix;
};

struct Capability {
  bool works = false;
  std::string reason{};  // why not
};

struct DoctorReport {
  struct Nic {
    std::string name;
    std::string address;  // empty on fabrics without IP
    std::string pciAddress;
    uint32_t speedMbps = 0;
    std::string remark{};  // what it is, unless it is just a port; for an unused one, why it is unused
  };

  struct Device {
    std::string name;
    uint32_t speedMbps = 0;
    std::vector<Nic> nics{};
    std::vector<Nic> standbys{};
    Capability gpuDirect{};
    Capability dmaBuf{};
  };

  struct Ports {
    uint16_t low = 0;
    uint16_t high = 0;
    size_t free = 0;
  };

  struct Aggregator {
    std::string address;
    Capability serves;
  };

  void warn(std::string message, std::string fix) { problems.push_back({false, std::move(message), std::move(fix)}); }
  [[nodiscard]] bool canStart() const {
    return std::none_of(problems.begin(), problems.end(), [](const Problem& problem) { return problem.fatal; });
  }

  std::string host;
  std::string pluginPath;  // of the one that belongs to this program; empty if it is missing
  std::optional<ofi::ProviderReport> libfabric;
  std::string provider;  // this and the next three are empty if the plugin cannot start
  std::string protocol;
  std::vector<Device> devices;
  std::vector<topo::Branch> layout;
  bool overSockets = true;  // whether the provider moves bytes through the kernel's TCP
  std::vector<Nic> unusedNics;
  std::optional<Ports> ports;  // empty if the kernel picks them
  Capability gpuDirect;        // on all devices
  Capability dmaBuf;
  Capability gin;
  Capability hostRma;
  std::vector<Aggregator> aggregators;  // empty if none was tried
  Capability foundByNccl;
  std::string ncclLoads;                // the path of whichever plugin NCCL would take; empty for none
  std::optional<uint64_t> lockedBytes;  // both are empty if unlimited
  std::optional<uint64_t> openFiles;
  std::vector<Problem> problems;
};

std::string textOf(const DoctorReport& report);

}  // namespace weft::cli
