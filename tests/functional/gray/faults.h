// The kinds of fault that the scenarios share, and the words that a warning has for each.
#pragma once

#include <string_view>

#include "functional/gray/cluster.h"

namespace weft::functional {

inline constexpr std::string_view kSaysSilent = "has stopped answering";
inline constexpr std::string_view kSaysNoCarrier = "has lost carrier";
inline constexpr std::string_view kSaysMtu = "passes only small packets";
inline constexpr std::string_view kSaysSlow = "is slow";
inline constexpr std::string_view kSaysLossy = "loses packets";
inline constexpr std::string_view kSaysCorrupt = "corrupts packets";
inline constexpr std::string_view kSaysFlapping = "flaps";

struct FaultKind {
  Impairment impairment;
  std::string_view warning;
};

inline constexpr FaultKind kMtu1500{{.mtu = 1500}, kSaysMtu};
inline constexpr FaultKind kMtu4000{{.mtu = 4000}, kSaysMtu};
inline constexpr FaultKind kTenthIn{{.mbitsIn = kGrayMbits / 10.0}, kSaysSlow};
inline constexpr FaultKind kTenthOut{{.mbitsOut = kGrayMbits / 10.0}, kSaysSlow};
inline constexpr FaultKind kHundredthIn{{.mbitsIn = kGrayMbits / 100.0}, kSaysSlow};
inline constexpr FaultKind kHundredthOut{{.mbitsOut = kGrayMbits / 100.0}, kSaysSlow};
inline constexpr FaultKind kLoss{{.lossIn = 10, .lossOut = 10}, kSaysLossy};
inline constexpr FaultKind kLossOfLarge{{.lossIn = 30, .losesAbove = 4000}, kSaysLossy};
inline constexpr FaultKind kCorruptLarge{{.corruptsLarge = 200}, kSaysCorrupt};
inline constexpr FaultKind kCorruptSmall{{.corruptsSmall = 50}, kSaysCorrupt};
inline constexpr FaultKind kSilentFlaps{{.lossIn = 100, .lossOut = 100, .flapsEvery = 0.5}, kSaysFlapping};
inline constexpr FaultKind kCarrierFlaps{{.noCarrier = true, .flapsEvery = 0.5}, kSaysFlapping};

}  // namespace weft::functional
