#pragma once

#include <memory>
#include <utility>

#include "base/log.h"
#include "weft/status.h"

namespace weft::base {

// Why requests failed. All that failed for one reason share it, and it is logged when the first of them is reported:
// once, on the caller's thread, and not at all if nobody is waiting.
class Fault {
 public:
  explicit Fault(Error error) : error_(std::move(error)) {}

  [[nodiscard]] const Error& error() const { return error_; }
  Status report() { return markLogged() ? base::report(error_) : error_.status; }
  // True only the first time.
  bool markLogged() { return !std::exchange(logged_, true); }

 private:
  Error error_;
  bool logged_ = false;
};

using SharedFault = std::shared_ptr<Fault>;

inline SharedFault makeFault(Error error) { return std::make_shared<Fault>(std::move(error)); }

template <class... Args>
SharedFault makeFault(Status status, fmt::format_string<Args...> pattern, Args&&... arguments) {
  return makeFault({status, base::format(pattern, std::forward<Args>(arguments)...)});
}

}  // namespace weft::base
