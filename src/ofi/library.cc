#include "ofi/library.h"

#include <dlfcn.h>
#include <link.h>
#include <rdma/fi_errno.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <new>

#include "base/bundled.h"
#include "base/log.h"
#include "base/text.h"
#include "base/try.h"
#include "config.h"
#include "ofi/defaults.h"
#include "ofi/efa_settings.h"

namespace weft::ofi {
namespace {

constexpr uint32_t kOldestVersion = FI_VERSION(1, 17);
constexpr uint32_t kHeaderVersion = FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION);

constexpr int kOpenFlags = RTLD_NOW | RTLD_LOCAL;

Result<void*> openHostLibrary() {
  if (void* handle = dlopen("libfabric.so.1", kOpenFlags)) return handle;
  const std::string reason = dlerror();
  if (void* handle = dlopen(WEFT_LIBFABRIC_LIBDIR "/libfabric.so.1", kOpenFlags)) return handle;
  return fail(Status::SystemError,
              "cannot load libfabric from the library path or from {}: {}. Install libfabric 1.17 or "
              "later, or add its folder to LD_LIBRARY_PATH",
              WEFT_LIBFABRIC_LIBDIR, reason);
}

}  // namespace

Result<const Library*> Library::load() {
  static const auto* const loaded = new Result<Library>(open());
  if (!*loaded) return failure(loaded->error());
  return &loaded->value();
}

Result<Library> Library::open() {
  const SignalKeeper signals;
  EnvironmentDefaults defaults;
  suggestDefaults(defaults);

  Library library;
  WEFT_TRY(library.bindHostOrBundled());
  suggestForCxi(defaults, library.version_);
  library.efaWarnings_ = adjustEfaSettings(defaults, {library.version_});
  library.startProviders();
  return library;
}

// The host's comes first, since EFA and Slingshot need the vendor's, and only the host's can know its GPUs.
Result<void> Library::bindHostOrBundled() {
  const Result<void*> host = openHostLibrary();
  Result<void> bound = host ? bindSymbols(*host) : failure(host.error());
  if (bound) return bound;
  void* bundled = base::openBundled("libfabric.so.1");
  if (bundled == nullptr) return bound;
  whyBundled_ = host ? base::format("the host's, {}, has the older version {}", path(), versionText())
                     : "the host has none that loads";
  WEFT_TRY(bindSymbols(bundled));
  base::info("using the libfabric that came with Weft, as {}", whyBundled_);
  return {};
}

std::string Library::symbolName(const char* name) const { return isBundled() ? base::bundledSymbol(name) : name; }

// Asks for the symbol versions that match the headers we were built with, since those fix the layout of fi_info.
Result<void> Library::bindSymbols(void* handle) {
  handle_ = handle;
  const auto find = [this]<class Function>(Function& function, const char* name, const char* version) {
    function = reinterpret_cast<Function>(dlvsym(handle_, symbolName(name).c_str(), version));
    return function != nullptr;
  };
  if (decltype(&fi_version) ask = nullptr; find(ask, "fi_version", "FABRIC_1.0")) version_ = ask();
  if (version_ < kOldestVersion) {
    return fail(Status::SystemError, "libfabric {} is too old. Put 1.17 or later on LD_LIBRARY_PATH", versionText());
  }
  if (find(getInfo_, "fi_getinfo", WEFT_FI_GETINFO_VERSION) && find(dupInfo_, "fi_dupinfo", WEFT_FI_DUPINFO_VERSION) &&
      find(freeInfo_, "fi_freeinfo", WEFT_FI_FREEINFO_VERSION) && find(fabric_, "fi_fabric", WEFT_FI_FABRIC_VERSION)) {
    return {};
  }
  return fail(Status::SystemError,
              "libfabric {} is older than the {}.{} that Weft was built against ({}). Put a newer one "
              "on LD_LIBRARY_PATH, or build Weft against this one",
              versionText(), FI_MAJOR_VERSION, FI_MINOR_VERSION, dlerror());
}

// The first query loads and starts every provider.
void Library::startProviders() {
  const Info list = query(nullptr, FI_PROV_ATTR_ONLY);
  for (const fi_info* entry = list.get(); entry != nullptr; entry = entry->next) {
    const std::string_view name = entry->fabric_attr->prov_name;
    if (!name.starts_with("ofi_") && !name.starts_with("off_")) providers_.emplace_back(name);
  }
}

void Library::makeVerbsForkSafe() {
  if (const auto prepare = reinterpret_cast<int (*)()>(findInVerbs("ibv_fork_init"))) prepare();
}

void* Library::findInVerbs(const char* name) {
  if (const Result<const Library*> library = load(); library && (*library)->isBundled()) {
    return dlsym((*library)->handle_, (*library)->symbolName(name).c_str());
  }
  void* verbs = dlopen("libibverbs.so.1", RTLD_NOW | RTLD_NOLOAD);
  if (verbs == nullptr) return nullptr;
  void* function = dlsym(verbs, name);
  dlclose(verbs);
  return function;
}

std::string Library::path() const {
  link_map* map = nullptr;
  return dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&map)) == 0 ? map->l_name : "";
}

std::string Library::versionText() const { return base::format("{}.{}", FI_MAJOR(version_), FI_MINOR(version_)); }

Info Library::query(const fi_info* hints, uint64_t flags) const {
  fi_info* list = nullptr;
  const int code = getInfo_(std::min(version_, kHeaderVersion), nullptr, nullptr, flags, hints, &list);
  return adopt(code == 0 ? list : nullptr);
}

Info Library::copy(const fi_info* info) const {
  Info copied = adopt(dupInfo_(info));
  if (!copied) throw std::bad_alloc();
  return copied;
}

void* mallocCopy(const void* bytes, size_t size) {
  void* copy = std::malloc(size);
  if (copy == nullptr) throw std::bad_alloc();
  return std::memcpy(copy, bytes, size);
}

int toErrno(long code) {
  const long magnitude = std::labs(code);
  if (magnitude == FI_ETRUNC) return EMSGSIZE;
  if (magnitude == FI_ENOKEY) return ENOKEY;
  return magnitude > 0 && magnitude < FI_ERRNO_OFFSET ? static_cast<int>(magnitude) : EIO;
}

Error callFailed(std::string_view call, long code) {
  std::string message = base::format("{} failed: {}", call, base::explainErrno(toErrno(code)));
  if (std::labs(code) >= FI_ERRNO_OFFSET) message += base::format(" (libfabric error {})", std::labs(code));
  return {Status::SystemError, message};
}

}  // namespace weft::ofi
