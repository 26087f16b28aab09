#include "ofi/efa_hidden_addresses.h"

#include <new>

#include "ofi/efa_release.h"

namespace weft::ofi {

void EfaHiddenAddresses::findBelow(fi_addr_t inserted) {
  for (; knownBelow_ < inserted; ++knownBelow_) {
    if (table_.has(knownBelow_)) continue;
    fabric::Address address{own_.size, {}};
    size_t size = own_.size;
    if (fi_av_lookup(vector_, knownBelow_, address.bytes.data(), &size) != 0) continue;
    table_.add(address, knownBelow_);
    table_.release(knownBelow_, AddressTable::Clock::now());
  }
}

// fi_av_lookup crashes on a number that is too high, so one more address has to show where they end.
bool EfaHiddenAddresses::findAll() noexcept try {
  alignas(uint64_t) const auto bytes = EfaRelease::withoutEndpoint(own_, 0).bytes;
  fi_addr_t end = FI_ADDR_NOTAVAIL;
  if (fi_av_insert(vector_, bytes.data(), 1, &end, 0, nullptr) != 1) return false;
  fi_av_remove(vector_, &end, 1, 0);
  findBelow(end);
  return true;
} catch (const std::bad_alloc&) {
  return false;  // destructors lead here
}

}  // namespace weft::ofi
