#pragma once

#include <memory>
#include <utility>

#include "base/log.h"
#include "weft/status.h"

namespace weft::match {

// Why requests failed. All that failed for one reason share it, and it is logged when the first of them is reported:
// once, on the caller's thread, and not at all if nobody is waiting.
class Fault {
 public:
  explicit Fault(Error error) : error_(std::move(error)) {}

  [[nodiscard]] const Error& error() const { return error_; }
  Status report() { return std::exchange(logged_, true) ? error_.status : base::report(error_); }

 private:
  Error error_;
  bool logged_ = false;
};

using SharedFault = std::shared_ptr<Fault>;

inline SharedFault makeFault(Error error) { return std::make_shared<Fault>(std::move(error)); }

}  // namespace weft::match
