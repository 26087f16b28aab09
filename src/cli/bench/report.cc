#include "cli/bench/report.h"

#include <algorithm>

#include "base/text.h"

namespace weft::cli {

std::string BenchReport::labelOfPlugin(size_t plugin) const {
  const std::string& name = plugins[plugin].info.name;
  const auto namesakes =
      std::count_if(plugins.begin(), plugins.end(), [&](const Plugin& other) { return other.info.name == name; });
  return namesakes > 1 ? base::format("{}#{}", name, plugin + 1) : name;
}

std::string BenchReport::labelOf(size_t contender) const {
  const size_t plugin = contenders[contender].plugin;
  const std::optional<Method> method = contenders[contender].method;
  if (!method) return labelOfPlugin(plugin);
  return base::format("{}{}", plugins.size() > 1 ? labelOfPlugin(plugin) + " " : "", nameOf(*method));
}

}  // namespace weft::cli
