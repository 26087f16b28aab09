#include "plugin/nccl_proto.h"

#include <algorithm>
#include <array>
#include <cstdlib>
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

// NCCL cuts its LL buffer into eight steps, and sends at most one at a time.
size_t largestLlMessage(const base::Environment& environment) {
  constexpr size_t kSteps = 8;
  return llBufferBytes(environment) / kSteps;
}

std::string valueAllowing(LowLatencyProtocols safe) {
  if (safe.ll) return safe.ll128 ? "" : "^LL128";
  return safe.ll128 ? "^LL" : "Simple";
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

size_t llBufferBytes(const base::Environment& environment) {
  constexpr size_t kDefaultBytes = size_t{512} * 1024;
  const long long bytes = std::strtoll(std::string(base::lookUp(environment, "NCCL_LL_BUFFSIZE")).c_str(), nullptr, 0);
  return bytes > 0 ? static_cast<size_t>(bytes) : kDefaultBytes;
}

size_t eagerBytesForLl(const base::Environment& environment, const fabric::Traits& traits) {
  const std::string_view userValue = base::lookUp(environment, "NCCL_PROTO");
  return !userValue.empty() && enabledBy(userValue).ll && !traits.landsWholeWords ? largestLlMessage(environment) : 0;
}

ProtoGuard guardNcclProto(const base::Environment& environment, const fabric::Traits& traits, size_t eagerBytes) {
  const size_t llBytes = largestLlMessage(environment);
  const LowLatencyProtocols safe{.ll = !traits.tearsWordsOnGpus && (traits.landsWholeWords || llBytes <= eagerBytes),
                                 .ll128 = traits.landsInOrder128};
  const std::string_view userValue = base::lookUp(environment, "NCCL_PROTO");
  if (userValue.empty()) return {.valueToSet = valueAllowing(safe), .warning = ""};

  const LowLatencyProtocols enabled = enabledBy(userValue);
  std::vector<std::string> unsafe;
  if (enabled.ll && traits.tearsWordsOnGpus) {
    unsafe.emplace_back("LL (this NIC does not promise that words land whole in GPU memory)");
  } else if (enabled.ll && !safe.ll) {
    unsafe.push_back(
        base::format("LL (its messages, an eighth of NCCL_LL_BUFFSIZE, reach {} bytes, and only those up "
                     "to {} land in whole words)",
                     llBytes, eagerBytes));
  }
  if (enabled.ll128 && !safe.ll128) unsafe.emplace_back("LL128 (its 128-byte lines may land out of order)");
  if (unsafe.empty()) return {};
  return {.valueToSet = "",
          .warning = base::format("NCCL_PROTO={} allows {}, which can silently give wrong results on provider {}. "
                                  "Unset NCCL_PROTO, or set it to {}.",
                                  base::printable(userValue), base::join(unsafe, " and "), traits.provider,
                                  valueAllowing(safe))};
}

}  // namespace weft::plugin
