#include "cli/net/nccl_result.h"

#include <array>

#include "base/try.h"

namespace weft::cli {
namespace {

std::string nameOfResult(nccl::Result code) {
  constexpr std::array kNames{"ncclSuccess",         "ncclUnhandledCudaError", "ncclSystemError", "ncclInternalError",
                              "ncclInvalidArgument", "ncclInvalidUsage",       "ncclRemoteError", "ncclInProgress"};
  const auto index = static_cast<size_t>(code);
  return index < kNames.size() ? kNames[index] : base::format("error {}", static_cast<int>(code));
}

}  // namespace

Result<void> checkCall(const char* call, nccl::Result code) {
  if (code == nccl::Result::Success) return {};
  return fail(code == nccl::Result::RemoteError ? Status::RemoteError : Status::SystemError, "{} returned {}", call,
              nameOfResult(code));
}

}  // namespace weft::cli
