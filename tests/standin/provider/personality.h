// What the stand-in pretends to be. The figures are those of libfabric's efa and cxi providers.
#pragma once

#include <rdma/fabric.h>

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

namespace weft::standin {

inline constexpr size_t kQueueDepth = 1024;  // posts that an endpoint takes in each direction

// One kind of entry in the provider's answer to fi_getinfo.
struct Personality {
  std::string_view provider{};
  std::string_view fabric{};
  uint64_t caps = 0;
  uint64_t neededMode = 0;
  uint64_t optionalMode = 0;
  int neededMrMode = 0;
  int optionalMrMode = 0;
  size_t addressBytes = 0;
  size_t keyBytes = 0;
  size_t dataBytes = 0;  // of completion data, as advertised
  size_t injectBytes = 0;
  size_t maxSendBytes = 0;
  size_t maxRmaBytes = 0;
  uint64_t tagMask = 0;
  bool writesCarryData = false;
  bool knowsInitiators = false;  // RMA only from addresses in the target's address vector
  bool emulatesWrites = false;
  bool canOrderWrites = false;  // within each aligned 128 bytes
  bool canOrderSends = false;

  // With FI_HMEM, if this process has a GPU for it.
  [[nodiscard]] uint64_t allCaps() const;
  [[nodiscard]] bool isEfa() const { return provider == "efa"; }
};

// Those of the machine that $STANDIN names, in the provider's order. Empty if it names none.
std::vector<Personality> personalities();

// Ends the process with "stand-in: breach of RULE: DETAIL".
[[noreturn]] void breach(std::string_view rule, std::string_view detail);
inline void demand(bool kept, std::string_view rule, std::string_view detail) {
  if (!kept) breach(rule, detail);
}

}  // namespace weft::standin
