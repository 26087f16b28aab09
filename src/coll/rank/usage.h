// Tells the user, once, if a process connects CollNet and NCCL never calls it. Thread-safe.
#pragma once

#include <atomic>
#include <cstddef>
#include <string_view>

namespace weft::coll {

class Usage {
 public:
  void noteFormed() { ++openGroups_; }
  // For each group that was formed. `reducers` is as in Member::mode.
  void noteLeft(bool wasCalled, bool hasFailed, std::string_view reducers);

 private:
  std::atomic<size_t> openGroups_{0};
  std::atomic<bool> nothingToSay_{false};
};

}  // namespace weft::coll
