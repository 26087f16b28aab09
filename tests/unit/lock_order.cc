// Takes two FairLocks in one order, and then again; with the argument "inverted", in the other order.
#include <mutex>
#include <string_view>

#include "base/fair_lock.h"

namespace {

void lockBoth(weft::base::FairLock& outer, weft::base::FairLock& inner) {
  const std::lock_guard first(outer);
  const std::lock_guard second(inner);
}

}  // namespace

int main(int argc, char** argv) {
  const bool inverted = argc > 1 && std::string_view(argv[1]) == "inverted";
  weft::base::FairLock a;
  weft::base::FairLock b;
  lockBoth(a, b);
  lockBoth(inverted ? b : a, inverted ? a : b);
}
