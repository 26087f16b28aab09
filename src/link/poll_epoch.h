#pragma once

#include <cstdint>

namespace weft::link {

// Tells when every completion that was queued at some earlier moment has been handled. Take a mark at that moment.
// It is handled once a poll that began later has emptied all completion queues.
class PollEpoch {
 public:
  using Mark = uint64_t;

  Mark mark() { return ++latest_; }
  [[nodiscard]] bool handled(Mark mark) const { return mark <= handled_; }

 private:
  friend class ProgressEngine;

  Mark latest_ = 0;
  Mark handled_ = 0;
};

}  // namespace weft::link
