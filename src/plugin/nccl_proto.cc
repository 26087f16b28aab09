#include "plugin/nccl_proto.h"

#include <algorithm>
#include <array>
#include <vector>

#include "base/text.h"

namespace weft::plugin {
namespace {

constexpr std::array<std::string_view, 5> kCollectives{"broadcast", "reduce", "allgather", "reducescatter",
                                                       "allreduce"};

// "a,b" turns on only those, and "^a,b" all but those.
LowLatencyProtocols enabledByList(std::string_view list) {
  const bool excludes = list.starts_with('^');
  const std::vector<std::string_view> names = base::split(list.substr(excludes ? 1 : 0), ',');
  const auto enabled = [&](std::string_view name) {
    return (std::find(names.begin(), names.end(), name) != names.end()) != excludes;
  };
  return {.ll = enabled("ll"), .ll128 = enabled("ll128")};
}

}  // namespace

// The value is "LIST;COLLECTIVE:LIST;...", in any letter case, and later entries override earlier ones.
LowLatencyProtocols enabledBy(std::string_view ncclProto) {
  const std::string value = base::lowercase(ncclProto);
  LowLatencyProtocols anywhere{.ll = false, .ll128 = false};
  for (const std::string_view collective : kCollectives) {
    LowLatencyProtocols enabled;
    for (const std::string_view entry : base::split(value, ';')) {
      const std::vector<std::string_view> parts = base::split(entry, ':');
      if (parts.size() == 1) enabled = enabledByList(parts[0]);
      if (parts.size() > 1 && parts[0] == collective) enabled = enabledByList(parts[1]);
    }
    anywhere.ll |= enabled.ll;
    anywhere.ll128 |= enabled.ll128;
  }
  return anywhere;
}

std::string valueAllowing(LowLatencyProtocols protocols) {
  if (protocols.ll) return protocols.ll128 ? "" : "^LL128";
  return protocols.ll128 ? "^LL" : "Simple";
}

LowLatencyProtocols safeOn(const fabric::Traits& traits) {
  return {.ll = !traits.tearsWordsOnGpus, .ll128 = traits.cpuCopies || traits.landsInOrder128};
}

std::string warningAboutNcclProto(const base::Environment& environment, const fabric::Traits& traits) {
  const std::string_view value = base::lookUp(environment, "NCCL_PROTO");
  if (value.empty()) return "";
  const LowLatencyProtocols enabled = enabledBy(value);
  const LowLatencyProtocols safe = safeOn(traits);
  std::vector<std::string> unsafe;
  if (enabled.ll && !safe.ll) unsafe.emplace_back("LL");
  if (enabled.ll128 && !safe.ll128) unsafe.emplace_back("LL128");
  if (unsafe.empty()) return "";
  return base::format(
      "NCCL_PROTO={} allows {}, which provider {} cannot deliver safely into GPU memory. A collective between hosts "
      "that uses it will fail. Unset NCCL_PROTO, or set it to {}.",
      base::printable(value), base::join(unsafe, " and "), traits.provider, valueAllowing(safe));
}

link::LowLatencyBuffers lowLatencyBuffers(const base::Environment& environment, fabric::GpuVendor vendor) {
  constexpr link::LowLatencyBuffers kRccl{.llBytes = 262'144, .ll128Bytes = 458'752};
  const link::LowLatencyBuffers defaults = vendor == fabric::GpuVendor::Amd ? kRccl : link::LowLatencyBuffers{};
  return {.llBytes = base::positiveNumber(environment, "NCCL_LL_BUFFSIZE").value_or(defaults.llBytes),
          .ll128Bytes = base::positiveNumber(environment, "NCCL_LL128_BUFFSIZE").value_or(defaults.ll128Bytes)};
}

}  // namespace weft::plugin
