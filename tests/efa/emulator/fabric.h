// All that one NIC must see of another. It lies in a sparse file that the processes of a test share, and starts as
// zeros.
#pragma once

#include <netinet/in.h>
#include <pthread.h>
#include <sys/types.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>

#include "efa/control.h"
#include "efa/emulator/descriptors.h"

namespace weft::efa {

using Seconds = double;

inline constexpr uint32_t kMaxNics = 64;
// The limits of one NIC.
inline constexpr uint32_t kMaxDomains = 256;
inline constexpr uint32_t kMaxQueuePairs = 256;
inline constexpr uint32_t kMaxCompletionRings = 128;
inline constexpr uint32_t kMaxRegions = 1 << 18;
inline constexpr uint32_t kMaxSends = 4096;
inline constexpr uint32_t kMaxReceiveDescriptors = 32768;
inline constexpr uint32_t kMaxCompletions = 1 << 17;
inline constexpr uint32_t kMtu = 8928;
inline constexpr uint32_t kMaxRdmaBytes = 1 << 30;

// In the tables of a NIC, an entry without an owner is free.
struct ProtectionDomain {
  pid_t owner;
  uint32_t regions;
  std::array<uint32_t, kMaxNics> addressHandles;  // how many there are for each NIC, whose index is their number
};

struct Region {
  uint32_t key;  // 0 while it is free
  uint32_t domain;
  unsigned access;
  uint64_t address;
  uint64_t length;
  uint32_t uses;
  uint32_t nextFree;
};

struct CompletionRing {
  // A NIC is not told how far the ring has been read, so a full one is overwritten. If the reader is the emulator's own
  // poll, an overrun ends the process instead.
  void push(Completion completion);
  [[nodiscard]] bool phaseAt(uint32_t index) const { return index / depth % 2 == 0; }

  pid_t owner;
  uint32_t depth;
  uint32_t pushed;
  std::atomic<uint32_t> polled;
  bool isReadDirectly;  // by libfabric, which leaves `polled` alone
  std::array<Completion, kMaxCompletions> entries;
};

// The half of a queue pair that other NICs deliver to.
struct ReceiveQueue {
  pid_t owner;
  uint32_t domain;
  uint32_t completionRing;
  uint32_t qkey;
  uint32_t depth;
  uint16_t uses;
  uint16_t taken;
  bool isReady;
  bool takesUnsolicitedWrites;
  std::atomic<uint32_t> doorbell;  // its low 16 bits count the descriptors that were posted
  std::array<ReceiveDescriptor, kMaxReceiveDescriptors> descriptors;
};

struct Cable {
  in_addr_t address;
  Link link;
  Seconds busyUntil;
};

struct Nic {
  // Whether the key is one of that domain, covers the segment and allows the access.
  [[nodiscard]] bool permits(uint32_t domain, const Segment& segment, unsigned access) const;

  Gid gid;
  uint16_t index;
  uint32_t cable;
  uint32_t regionsEverUsed;
  uint32_t firstFreeRegion;  // 0 for none; that entry is not used
  std::array<bool, kMaxNics> wasAnsweredBy;
  std::array<ProtectionDomain, kMaxDomains> domains;
  std::array<Region, kMaxRegions> regions;
  std::array<ReceiveQueue, kMaxQueuePairs> receiveQueues;  // by the number of the queue pair
  std::array<CompletionRing, kMaxCompletionRings> completionRings;
};

struct Fabric {
  // These add what is not there yet. `ordinal` tells the NICs of one interface apart.
  Cable& cableAt(in_addr_t address);
  Nic& nicAt(in_addr_t address, uint8_t ordinal);
  Nic* findNic(const Gid& gid);

  pthread_mutex_t mutex;
  Seconds deviceTimeout;
  uint32_t cableCount;
  uint16_t nicCount;
  std::array<Cable, kMaxNics> cables;
  std::array<Nic, kMaxNics> nics;
};

inline constexpr const char* kFabricVariable = "EFA_EMULATOR_FABRIC";
// Maps the file that this variable names, at the first call.
Fabric& fabric();

// Guards the fabric. As on hardware, posting and polling need no lock.
class FabricLock {
 public:
  FabricLock();
  FabricLock(const FabricLock&) = delete;
  FabricLock& operator=(const FabricLock&) = delete;
  ~FabricLock();
};

// False for a zombie, whose queue pairs the kernel would have destroyed.
bool isAlive(pid_t process);

// The lowest entry that is free, or was left by a process that has ended.
template <class Table>
std::optional<uint32_t> findFree(const Table& table) {
  for (uint32_t index = 0; index < table.size(); ++index) {
    if (table[index].owner == 0 || !isAlive(table[index].owner)) return index;
  }
  return std::nullopt;
}

}  // namespace weft::efa
