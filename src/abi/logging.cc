#include "abi/logging.h"

#include <atomic>

#include "base/log.h"

namespace weft::abi {
namespace {

constexpr const char* kSource = "weft";  // NCCL prints a file and a line with every warning

std::atomic<nccl::Logger> ncclLogger{nullptr};

void forward(base::LogLevel level, const char* line) {
  const nccl::Logger logger = ncclLogger.load();
  if (logger == nullptr) return;
  // NCCL filters even warnings by subsystem, and its default filter has INIT but not NET.
  const bool warns = level == base::LogLevel::Warn;
  logger(warns ? nccl::LogLevel::Warn : nccl::LogLevel::Info, warns ? nccl::kLogAll : nccl::kLogInit | nccl::kLogNet,
         kSource, 0, "NET/weft %s", line);
}

}  // namespace

void logTo(nccl::Logger logger) {
  ncclLogger.store(logger);
  base::setLogSink(forward);
}

void warnOfException(const char* what) noexcept {
  if (const nccl::Logger logger = ncclLogger.load()) {
    logger(nccl::LogLevel::Warn, nccl::kLogAll, kSource, 0, "NET/weft a call failed: %s", what);
  }
}

}  // namespace weft::abi
