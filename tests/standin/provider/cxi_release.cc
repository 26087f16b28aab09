#include "standin/provider/cxi_release.h"

#include <rdma/fabric.h>

#include <cstdlib>
#include <string_view>

#include "standin/provider/personality.h"

namespace weft::standin {

CxiRelease cxiRelease() {
  const char* named = std::getenv("STANDIN_RELEASE");
  const std::string_view release = named != nullptr ? named : "2.6";
  if (release == "1.22") return {FI_VERSION(0, 1), false, false};
  if (release.size() == 3 && release >= "2.0" && release <= "2.4") return {FI_VERSION(0, 1), true, false};
  if (release == "2.5-dev") return {FI_VERSION(0, 2), true, false};
  demand(release == "2.5" || release == "2.6", "releases", "STANDIN_RELEASE names none that is known");
  return {FI_VERSION(0, 2), true, true};
}

}  // namespace weft::standin
