// libfabric, loaded with dlopen, and smart pointers for its objects.
#pragma once

#include <rdma/fabric.h>

#include <cerrno>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/try.h"
#include "weft/status.h"

namespace weft::ofi {

struct InfoDeleter {
  decltype(&fi_freeinfo) freeInfo = nullptr;
  void operator()(fi_info* info) const { freeInfo(info); }
};
using Info = std::unique_ptr<fi_info, InfoDeleter>;

struct FidCloser {
  template <class Object>
  void operator()(Object* object) const {
    fi_close(&object->fid);
  }
};
template <class Object>
using Fid = std::unique_ptr<Object, FidCloser>;

// The few functions that libfabric exports. All others are inline, and go through the objects that these return.
class Library {
 public:
  // Loads libfabric once and never unloads it. Signal dispositions and the environment stay as they were.
  static Result<const Library*> load();

  [[nodiscard]] uint32_t version() const { return version_; }
  [[nodiscard]] std::string versionText() const;
  [[nodiscard]] std::string path() const;
  // Why this is the tarball's libfabric and not the host's. Empty if it is the host's.
  [[nodiscard]] const std::string& whyBundled() const { return whyBundled_; }
  // The core providers that started, whatever FI_PROVIDER says. Some do not start without a NIC.
  [[nodiscard]] const std::vector<std::string>& providers() const { return providers_; }
  // About the settings of the user that were kept from the efa provider.
  [[nodiscard]] const std::vector<std::string>& efaWarnings() const { return efaWarnings_; }

  // Calls ibv_fork_init, which must precede the first registration in the process. Without it, before Linux 5.13, a
  // fork leaves the NIC with the child's copy of a registered page.
  static void makeVerbsForkSafe();
  // A function of the libibverbs that libfabric or its verbs provider has loaded. Null if there is none.
  static void* findInVerbs(const char* name);

  // fi_getinfo. Null if nothing matches.
  [[nodiscard]] Info query(const fi_info* hints, uint64_t flags = 0) const;
  [[nodiscard]] Info adopt(fi_info* info) const { return Info(info, {freeInfo_}); }
  // fi_dupinfo: copies one entry, or makes a blank one for null.
  [[nodiscard]] Info copy(const fi_info* info) const;
  int openFabric(fi_fabric_attr& attributes, fid_fabric** fabric) const {
    return fabric_(&attributes, fabric, nullptr);
  }

 private:
  static Result<Library> open();
  Result<void> bindHostOrBundled();
  Result<void> bindSymbols(void* handle);
  [[nodiscard]] bool isBundled() const { return !whyBundled_.empty(); }
  [[nodiscard]] std::string symbolName(const char* name) const;
  void startProviders();

  void* handle_ = nullptr;
  decltype(&fi_getinfo) getInfo_ = nullptr;
  decltype(&fi_dupinfo) dupInfo_ = nullptr;
  decltype(&fi_freeinfo) freeInfo_ = nullptr;
  decltype(&fi_fabric) fabric_ = nullptr;
  uint32_t version_ = 0;
  std::string whyBundled_;
  std::vector<std::string> providers_;
  std::vector<std::string> efaWarnings_;
};

// For the pointer fields of an fi_info, which fi_freeinfo passes to free().
void* mallocCopy(const void* bytes, size_t size);

inline bool isOutOfDescriptors(int error) { return error == EMFILE || error == ENFILE; }
// The errno value nearest to a libfabric error of either sign.
int toErrno(long code);
// Names the call and the cause, and the resource limit if one was hit.
Error callFailed(std::string_view call, long code);

// Makes a libfabric call that returns 0 or an error code.
template <class Call>
Result<void> checkedCall(std::string_view name, Call call) {
  errno = 0;
  const int code = call();
  if (code == 0) return {};
  return failure(callFailed(name, isOutOfDescriptors(errno) ? errno : code));  // tcp reports EMFILE as EIO
}

// Runs `open`, a libfabric call that stores a new object through its argument, and gives that object to `owner`.
template <class Object, class Open>
Result<void> openFid(Fid<Object>& owner, std::string_view call, Open open) {
  Object* object = nullptr;
  WEFT_TRY(checkedCall(call, [&] { return open(&object); }));
  owner.reset(object);
  return {};
}

}  // namespace weft::ofi
