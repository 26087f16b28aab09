#include "standin/provider/personality.h"

#include <cstdio>
#include <cstdlib>

#include "standin/provider/gpu.h"

namespace weft::standin {
namespace {

constexpr uint64_t kCommonCaps = FI_MSG | FI_SEND | FI_RECV | FI_RMA | FI_WRITE | FI_READ | FI_REMOTE_WRITE |
                                 FI_REMOTE_READ | FI_LOCAL_COMM | FI_REMOTE_COMM;
constexpr int kEfaMrMode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;

constexpr Personality kEfa{.provider = "efa",
                           .fabric = "efa",
                           .caps = kCommonCaps | FI_TAGGED,
                           .neededMrMode = kEfaMrMode,
                           .optionalMrMode = FI_MR_LOCAL,
                           .addressBytes = 32,
                           .keyBytes = 4,
                           .dataBytes = 4,
                           .injectBytes = 4096,
                           .maxSendBytes = SIZE_MAX,
                           .maxRmaBytes = SIZE_MAX,
                           .tagMask = UINT64_MAX,
                           .writesCarryData = true,
                           .canOrderWrites = true};

constexpr Personality kEfaDirect{.provider = "efa",
                                 .fabric = "efa-direct",
                                 .caps = kCommonCaps,
                                 .neededMode = FI_CONTEXT2,
                                 .optionalMode = FI_RX_CQ_DATA,
                                 .neededMrMode = kEfaMrMode | FI_MR_LOCAL,
                                 .addressBytes = 32,
                                 .keyBytes = 4,
                                 .dataBytes = 4,
                                 .injectBytes = 32,
                                 .maxSendBytes = 8928,
                                 .maxRmaBytes = size_t{1} << 30,
                                 .writesCarryData = true,
                                 .knowsInitiators = true,
                                 .canOrderWrites = true,
                                 .canOrderSends = true};

constexpr Personality kCxi{.provider = "cxi",
                           .fabric = "cxi",
                           .caps = kCommonCaps | FI_TAGGED,
                           .neededMrMode = FI_MR_ENDPOINT | FI_MR_ALLOCATED,
                           .optionalMrMode = FI_MR_PROV_KEY,
                           .addressBytes = 8,
                           .keyBytes = 4,
                           .dataBytes = 8,
                           .injectBytes = 192,
                           .maxSendBytes = UINT32_MAX,
                           .maxRmaBytes = UINT32_MAX,
                           .tagMask = (uint64_t{1} << 48) - 1};

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace

uint64_t Personality::allCaps() const {
  return caps | (gpuInterface() != FI_HMEM_SYSTEM && !machineLacks("hmem") ? FI_HMEM : 0);
}

std::vector<Personality> personalities() {
  const std::string_view machine = variable("STANDIN");
  if (machine == "efa") return {kEfa};
  if (machine == "efa-direct") return {kEfaDirect, kEfa};
  if (machine == "cxi") return {kCxi};
  if (machine != "efa-emulated") return {};
  Personality old = kEfa;
  old.emulatesWrites = true;
  old.canOrderWrites = false;
  return {old};
}

void breach(std::string_view rule, std::string_view detail) {
  std::fprintf(stderr, "stand-in: breach of %.*s: %.*s\n", static_cast<int>(rule.size()), rule.data(),
               static_cast<int>(detail.size()), detail.data());
  std::abort();
}

}  // namespace weft::standin
