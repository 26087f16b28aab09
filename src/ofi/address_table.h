#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <unordered_map>
#include <vector>

#include "fabric/fabric.h"

namespace weft::ofi {

// The remote addresses that an endpoint knows, each under a number of the endpoint's choice. It counts their users, so
// that an address is set up once however often it is inserted, and says when one may be freed.
class AddressTable {
 public:
  using Clock = std::chrono::steady_clock;

  enum class Expiry : uint8_t { WhenUnused, WhenUnusedAndGone };

  // An unused address is kept for `grace`, which lets the last messages to it leave.
  AddressTable(Expiry expiry, Clock::duration grace) : expiry_(expiry), grace_(grace) {}

  // Adds a user, if the address is known.
  std::optional<uint64_t> acquire(const fabric::Address& address);
  // A new address, with one user.
  void add(const fabric::Address& address, uint64_t number);
  // See fabric::Endpoint::markGone.
  void markGone(uint64_t number);
  void release(uint64_t number, Clock::time_point now);

  [[nodiscard]] bool has(uint64_t number) const { return entries_.contains(number); }
  [[nodiscard]] std::vector<uint64_t> newestFirst() const;
  // Whether an address that was added later begins with the same `prefixBytes`.
  [[nodiscard]] bool hasSuccessor(uint64_t number, size_t prefixBytes) const;

  // Calls `tryFree` with the number of each address that has expired, and forgets the address if that returns true.
  // `tryFree` may add addresses. Returns whether it has forgotten any.
  template <class TryFree>
  bool sweep(Clock::time_point now, TryFree tryFree) {
    const size_t before = expiring_.size();
    for (auto next = expiring_.begin(); next != expiring_.end() && next->first <= now;) {
      if (!tryFree(next->second)) {
        ++next;
        continue;
      }
      numbers_.erase(entries_.at(next->second).address);
      entries_.erase(next->second);
      next = expiring_.erase(next);
    }
    return expiring_.size() < before;
  }

 private:
  struct Entry {
    fabric::Address address;
    uint64_t serial = 0;
    size_t users = 1;
    bool gone = false;
    Clock::time_point expiresAt{};
  };
  struct ByBytes {
    bool operator()(const fabric::Address& a, const fabric::Address& b) const { return a.bytes < b.bytes; }
  };

  Expiry expiry_;
  Clock::duration grace_;
  uint64_t added_ = 0;
  std::unordered_map<uint64_t, Entry> entries_;
  std::map<fabric::Address, uint64_t, ByBytes> numbers_;
  std::set<std::pair<Clock::time_point, uint64_t>> expiring_;
};

}  // namespace weft::ofi
