// libfabric, opened at run time, and owners for what it hands out.
#pragma once

#include <rdma/fabric.h>

#include <cerrno>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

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
  // Loads it once and for good, leaving signal dispositions and the environment as they were.
  static Result<const Library*> load();

  [[nodiscard]] uint32_t version() const { return version_; }
  [[nodiscard]] std::string versionText() const;
  // The providers that started, whatever FI_PROVIDER says, but not mere layers. Some do not start without a NIC.
  [[nodiscard]] const std::vector<std::string>& providers() const { return providers_; }

  // Before Linux 5.13, a fork would otherwise leave the NIC with the child's copy of a registered page.
  // It must come before the first registration in the process.
  void makeVerbsForkSafe() const;

  // A list, or null if nothing matches.
  [[nodiscard]] Info query(const fi_info* hints, uint64_t flags = 0) const;
  [[nodiscard]] Info adopt(fi_info* info) const { return Info(info, {freeInfo_}); }
  // One entry; a blank one for null.
  [[nodiscard]] Info copy(const fi_info* info) const;
  int openFabric(fi_fabric_attr& attributes, fid_fabric** fabric) const {
    return fabric_(&attributes, fabric, nullptr);
  }

 private:
  static Result<Library> open();
  Result<void> bind(void* handle);
  void startProviders();

  void* handle_ = nullptr;
  decltype(&fi_getinfo) getInfo_ = nullptr;
  decltype(&fi_dupinfo) dupInfo_ = nullptr;
  decltype(&fi_freeinfo) freeInfo_ = nullptr;
  decltype(&fi_fabric) fabric_ = nullptr;
  uint32_t version_ = 0;
  std::vector<std::string> providers_;
};

// For what an fi_info points to, which fi_freeinfo frees.
void* mallocCopy(const void* bytes, size_t size);

inline bool isOutOfDescriptors(int error) { return error == EMFILE || error == ENFILE; }
// The errno value nearest to a libfabric error of either sign.
int toErrno(long code);
// Names the call and the cause, and the resource limit if one was hit.
Error callFailed(std::string_view call, long code);

// Makes a libfabric call that returns 0 or an error code.
template <class Call>
Result<void> attempt(std::string_view name, Call call) {
  errno = 0;
  const int code = call();
  if (code == 0) return {};
  return failure(callFailed(name, isOutOfDescriptors(errno) ? errno : code));  // tcp reports that as an I/O error
}

// Has `open` fill in a raw pointer, as libfabric's constructors do, and takes what it made.
template <class Object, class Open>
Result<void> create(Fid<Object>& owner, std::string_view call, Open open) {
  Object* object = nullptr;
  Result<void> opened = attempt(call, [&] { return open(&object); });
  if (opened) owner.reset(object);
  return opened;
}

}  // namespace weft::ofi
