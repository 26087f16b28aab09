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

  // The progress engine reads `latest` before a poll, and passes it here if that poll empties all queues.
  [[nodiscard]] Mark latest() const { return latest_; }
  void setHandled(Mark mark) { handled_ = mark; }

 private:
  Mark latest_ = 0;
  Mark handled_ = 0;
};

}  // namespace weft::link
