#pragma once

#include <memory>
#include <new>
#include <utility>

#include "base/log.h"
#include "weft/status.h"

namespace weft::p2p {

// Why requests failed. All that failed for one reason share it, and it is logged when the first of them is reported:
// once, on the caller's thread, and not at all if nobody is waiting.
class Fault {
 public:
  explicit Fault(Error error) : error_(std::move(error)) {}

  [[nodiscard]] const Error& error() const { return error_; }
  Status report() { return std::exchange(logged_, true) ? error_.status : base::report(error_); }
  // For a fault that no request is left to report.
  void reportLoss() noexcept try {
    if (!std::exchange(logged_, true))
      base::warn("messages that were reported as sent may be lost: {}", error_.message);
  } catch (const std::bad_alloc&) {
    base::warnPlainly("messages that were reported as sent may be lost: out of memory");
  }

 private:
  Error error_;
  bool logged_ = false;
};

using SharedFault = std::shared_ptr<Fault>;

inline SharedFault makeFault(Error error) { return std::make_shared<Fault>(std::move(error)); }

}  // namespace weft::p2p
