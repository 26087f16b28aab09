#include "ofi/address_table.h"

#include <algorithm>
#include <functional>
#include <new>

namespace weft::ofi {

std::optional<uint64_t> AddressTable::acquire(const fabric::Address& address) {
  const auto known = numbers_.find(address);
  if (known == numbers_.end()) return std::nullopt;
  Entry& entry = entries_.at(known->second);
  if (entry.users++ == 0) expiring_.erase({entry.expiresAt, known->second});
  entry.gone = false;
  return known->second;
}

void AddressTable::add(const fabric::Address& address, uint64_t number) {
  entries_[number] = {address, ++added_};
  numbers_[address] = number;
}

std::vector<uint64_t> AddressTable::newestFirst() const {
  std::vector<uint64_t> numbers;
  numbers.reserve(entries_.size());
  for (const auto& [number, entry] : entries_) numbers.push_back(number);
  std::ranges::sort(numbers, std::greater(), [&](uint64_t number) { return entries_.at(number).serial; });
  return numbers;
}

bool AddressTable::hasSuccessor(uint64_t number, size_t prefixBytes) const {
  const Entry& entry = entries_.at(number);
  fabric::Address prefix;
  std::copy_n(entry.address.bytes.begin(), prefixBytes, prefix.bytes.begin());
  for (auto other = numbers_.lower_bound(prefix); other != numbers_.end(); ++other) {
    if (!std::equal(prefix.bytes.begin(), prefix.bytes.begin() + prefixBytes, other->first.bytes.begin())) break;
    if (entries_.at(other->second).serial > entry.serial) return true;
  }
  return false;
}

void AddressTable::markGone(uint64_t number) {
  if (const auto found = entries_.find(number); found != entries_.end()) found->second.gone = true;
}

void AddressTable::release(uint64_t number, Clock::time_point now) try {
  const auto found = entries_.find(number);
  if (found == entries_.end() || found->second.users == 0) return;
  Entry& entry = found->second;
  if (--entry.users > 0 || (expiry_ == Expiry::WhenUnusedAndGone && !entry.gone)) return;
  entry.expiresAt = now + grace_;
  expiring_.emplace(entry.expiresAt, number);
} catch (const std::bad_alloc&) {
  // Destructors call this. The address stays until its endpoint closes.
}

}  // namespace weft::ofi
