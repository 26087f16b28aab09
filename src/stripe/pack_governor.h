// Decides whether a device packs its stripes: only while its lanes wait for the link, and not for a CPU.
//
// The evidence is how long the lanes are busy for a byte on the wire. TCP costs a CPU a few times what packing does, so
// lanes that take far longer than that are waiting. The cost of packing is measured, which makes this hold on any CPU.
// The time is per byte on the wire, so it stays the same when packing raises the rate.
//
// Unless that evidence is clear, spells of packing are compared with short ones without it. Where the lanes probably
// wait, packing stops only if it is slower, since in a ring no rank gains until all of them pack.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>

#include "link/setup.h"

namespace weft::stripe {

class PackGovernor {
 public:
  // A stripe that has been delivered.
  struct Delivery {
    size_t bytes = 0;
    size_t wireBytes = 0;
    fabric::Time postedAt{};
    fabric::Time packingTook{};  // if it was packed
  };

  // Call once for each new stripe. A few are packed in any case, to measure what that costs.
  [[nodiscard]] bool shouldPack() { return isPacking_ || ++unpackedStripes_ % kStripesPerTrial == 0; }

  // A thread here is one of the device's lane domains.
  void onPosted(size_t thread, fabric::Time now);
  // Once for each post, whether or not it was delivered.
  void onEnded(size_t thread, fabric::Time now);
  void onDelivered(const Delivery& delivery, fabric::Time now);

 private:
  static constexpr size_t kStripesPerTrial = 128;
  static constexpr unsigned kShortestSpell = 4;
  static constexpr unsigned kShortestPause = 2;
  static constexpr double kUnknown = std::numeric_limits<double>::infinity();

  // Whether the lanes wait for the link.
  enum class Waiting : uint8_t { No, Perhaps, Probably, Clearly };

  // A stretch of traffic that is judged as a whole.
  struct Epoch {
    double seconds = 0;          // with any stripe in flight
    double threadSeconds = 0;    // the same, summed over the threads
    double inFlightSeconds = 0;  // summed over the stripes
    double packingSeconds = 0;
    double bytes = 0;
    double wireBytes = 0;
    size_t stripes = 0;
  };

  void advanceTo(fabric::Time now);
  [[nodiscard]] Waiting judge() const;
  [[nodiscard]] bool shouldStart();
  [[nodiscard]] bool shouldGoOn();

  std::array<size_t, link::kMaxWorkers + 1> inFlight_{};  // by thread
  size_t busyThreads_ = 0;
  fabric::Time advancedTo_{};
  Epoch epoch_;

  double secondsToPackAByte_ = 1e-10;  // a guess, until it is measured
  size_t unpackedStripes_ = 0;

  bool isPacking_ = false;
  fabric::Time changedAt_{};
  Waiting lastWaiting_ = Waiting::Clearly;  // in the last epoch without packing, which also gave the next
  double unpackedSecondsPerByte_ = kUnknown;
  double packedSecondsPerByte_ = kUnknown;  // at the end of a spell, until it has been compared
  bool mustGain_ = false;
  unsigned losingEpochs_ = 0;        // in a row
  unsigned spell_ = kShortestSpell;  // epochs of packing between comparisons
  unsigned pause_ = kShortestPause;  // epochs without packing, after it has lost
  unsigned epochsLeft_ = 0;          // of either
};

}  // namespace weft::stripe
