// For trials that may well fail, and whose caller words the one warning that is due.
#pragma once

namespace weft::base {

// While one lives, this thread's warnings are logged as information.
class QuietLog {
 public:
  QuietLog();
  QuietLog(const QuietLog&) = delete;
  QuietLog& operator=(const QuietLog&) = delete;
  ~QuietLog();
};

}  // namespace weft::base
