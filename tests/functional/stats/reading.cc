#include "functional/stats/reading.h"

#include <cstdlib>

namespace weft::functional {

bool statsHold(pid_t process, std::string_view condition) {
  const std::string script =
      text("unset LD_LIBRARY_PATH; seen=$(./weft stats --json --interval 0.5 --pid ", process, ") || exit; ",
           R"(printf %s "$seen" | jq -ec '.processes | debug | length == 1 and (.[0] | )", condition, ")'");
  return std::system(script.c_str()) == 0;  // NOLINT(cert-env33-c): a pipeline
}

void awaitStats(pid_t process, std::string_view condition, Place place) {
  waitFor(
      "the counters to be as expected", [&] { return statsHold(process, condition); }, place);
}

}  // namespace weft::functional
