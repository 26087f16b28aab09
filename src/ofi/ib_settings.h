// NCCL's NCCL_IB_ variables. Like NCCL's own InfiniBand transport, they concern only verbs.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/environment.h"
#include "base/ip_address.h"
#include "topo/rdma_sysfs.h"

namespace weft::ofi {

struct NicInfo;

struct IbSettings {
  // NCCL has a queue pair for each of its channels, and so takes several paths through a network that hashes flows.
  // Weft carries all channels on one lane.
  static constexpr size_t kDefaultQueuePairs = 4;
  static constexpr size_t kDefaultArThreshold = 8192;  // NCCL's

  static IbSettings read(const base::Environment& environment);

  // The size above which a write's immediate data travels apart from its bytes, or SIZE_MAX. Switches route only
  // plain writes adaptively. As in NCCL, that is on by default on InfiniBand.
  [[nodiscard]] size_t splitWritesAbove(topo::LinkLayer linkLayer) const;

  std::string hca{};
  bool disable = false;
  size_t queuePairs = kDefaultQueuePairs;  // for bulk data, to each peer on each rail
  std::optional<bool> adaptiveRouting{};
  size_t arThreshold = kDefaultArThreshold;

  // These choose among the addresses of a RoCE port.
  std::optional<unsigned> gidIndex{};
  std::string addressRange{};
  base::IpAddress::Family addressFamily = base::IpAddress::Family::None;

  // libfabric cannot pass these on.
  std::optional<unsigned> trafficClass{};
  std::optional<unsigned> serviceLevel{};
  std::optional<unsigned> pkeyIndex{};

  std::vector<std::string> invalid{};  // a sentence for each value that was ignored
  std::vector<std::string> others{};   // the names of all other variables that are set
};

// Names the settings that are invalid or do not hold on these NICs, and how to get their effect. Empty if all is well.
std::string warningAbout(const IbSettings& settings, std::span<const NicInfo> nics, const topo::RdmaSysfs& sysfs);

}  // namespace weft::ofi
