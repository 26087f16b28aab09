// Finds the addresses that efa has put into an endpoint's address vector by itself, and adds them to its AddressTable.
//
// Which address is safe to remove depends on all the others, and on their order: see EfaRelease::removesWrongAddress.
// efa gives each new address the lowest free number. So every lower number that the table lacks is one of efa's own,
// and their order is that of their numbers, as long as none has been removed meanwhile.
#pragma once

#include <rdma/fi_domain.h>

#include <algorithm>

#include "ofi/address_table.h"

namespace weft::ofi {

class EfaHiddenAddresses {
 public:
  EfaHiddenAddresses(fid_av* vector, const fabric::Address& own, AddressTable& table)
      : vector_(vector), own_(own), table_(table) {}

  // Call with the result of each fi_av_insert, before that goes into the table.
  void findBelow(fi_addr_t inserted);
  // Must have succeeded before each fi_av_remove.
  [[nodiscard]] bool findAll() noexcept;
  void noteRemoved(fi_addr_t number) { knownBelow_ = std::min(knownBelow_, number); }

 private:
  fid_av* vector_;
  fabric::Address own_;
  AddressTable& table_;
  fi_addr_t knownBelow_ = 0;  // the table has all lower numbers
};

}  // namespace weft::ofi
