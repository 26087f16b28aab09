// The library is the launcher's, so it is opened at run time. These few types are fixed by the PMIx standard's ABI.
#include "cli/launch/pmix.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstdint>

#include "base/text.h"
#include "cli/environment.h"

namespace weft::cli {
namespace {

constexpr const char* kPmixLibrary = "libpmix.so.2";
constexpr uint16_t kPmixString = 3;

struct PmixProcess {
  std::array<char, 256> job{};
  uint32_t rank = 0;
};

// The start of a pmix_value_t that holds a string.
struct PmixValue {
  uint16_t type;
  const char* text;
};

struct PmixCalls {
  explicit PmixCalls(void* library)
      : init(reinterpret_cast<decltype(init)>(dlsym(library, "PMIx_Init"))),
        get(reinterpret_cast<decltype(get)>(dlsym(library, "PMIx_Get"))),
        release(reinterpret_cast<decltype(release)>(dlsym(library, "PMIx_Value_free"))),
        finalize(reinterpret_cast<decltype(finalize)>(dlsym(library, "PMIx_Finalize"))) {}

  int (*init)(PmixProcess* self, void* options, size_t optionCount);
  int (*get)(const PmixProcess* of, const char* key, const void* options, size_t optionCount, PmixValue** value);
  void (*release)(PmixValue* values, size_t count);
  int (*finalize)(const void* options, size_t optionCount);
};

tl::unexpected<Error> pmixFailure(std::string_view cause) {
  return fail(
      Status::SystemError,
      "cannot ask the launcher where rank 0 runs: {}; pass --coordinator HOST:PORT with its host and a free port",
      cause);
}

}  // namespace

Result<std::vector<std::string>> askPmixForRankZero() {
  void* library = nullptr;
  if (const std::string folder = variable("OMPI_LIBDIR_LOC"); !folder.empty()) {
    library = dlopen((folder + "/" + kPmixLibrary).c_str(), RTLD_NOW);
  }
  if (library == nullptr) library = dlopen(kPmixLibrary, RTLD_NOW);
  if (library == nullptr) return pmixFailure(dlerror());
  const PmixCalls pmix(library);
  if (pmix.init == nullptr || pmix.get == nullptr || pmix.release == nullptr || pmix.finalize == nullptr) {
    return pmixFailure("its PMIx is older than 4.2.3");
  }
  PmixProcess process;
  if (const int status = pmix.init(&process, nullptr, 0))
    return pmixFailure(base::format("PMIx_Init gives {}", status));
  process.rank = 0;
  std::vector<std::string> hosts;
  for (const char* key : {"pmix.hname", "pmix.alias"}) {
    PmixValue* value = nullptr;
    if (pmix.get(&process, key, nullptr, 0, &value) != 0 || value == nullptr) continue;
    if (value->type == kPmixString && value->text != nullptr) {
      for (const std::string_view host : base::split(value->text, ',')) {
        if (std::ranges::count(hosts, host) == 0) hosts.emplace_back(host);
      }
    }
    pmix.release(value, 1);
  }
  pmix.finalize(nullptr, 0);
  if (hosts.empty()) return pmixFailure("PMIx does not name the host");
  return hosts;
}

}  // namespace weft::cli
