// Decides whether a device packs its stripes: only while its lanes wait for the link, and not for a CPU.
//
// The evidence is how long each thread's lanes are busy for a byte on the wire. TCP costs a CPU two or three times what
// packing and unpacking do, so lanes that take far longer than that are waiting. The cost of packing is measured, which
// makes this hold on any CPU. The time is per byte on the wire, so it stays the same when packing raises the rate.
//
// Near the limit, packing is also compared with short spells without it, and stops if it is slower. Being no faster is
// not enough to stop: in a ring, no rank gains until all of them pack.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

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

  // A thread here is one of the device's lane domains.
  explicit PackGovernor(size_t threads) : threads_(threads) {}

  [[nodiscard]] bool isPacking() const { return isPacking_; }
  // Call once for each new stripe. A few are packed in any case, to measure what that costs.
  [[nodiscard]] bool shouldPack() { return isPacking_ || ++unpackedStripes_ % kStripesPerTrial == 0; }

  void onPosted(size_t thread, fabric::Time now);
  // Once for each post, whether or not it was delivered.
  void onEnded(size_t thread, fabric::Time now);
  void onDelivered(const Delivery& delivery, fabric::Time now);

 private:
  static constexpr size_t kStripesPerTrial = 128;
  static constexpr unsigned kShortestSpell = 2;

  // A stretch of traffic that is judged as a whole.
  struct Epoch {
    double busySeconds = 0;      // summed over the threads with stripes in flight
    double inFlightSeconds = 0;  // summed over the stripes
    double packingSeconds = 0;
    double bytes = 0;
    double wireBytes = 0;
    size_t stripes = 0;
  };

  void advanceTo(fabric::Time now);
  // Above 1, the lanes wait for the link.
  [[nodiscard]] double slack() const;
  [[nodiscard]] bool shouldStart();
  [[nodiscard]] bool shouldGoOn();

  size_t threads_;
  std::array<size_t, link::kMaxWorkers + 1> inFlight_{};  // by thread
  size_t busyThreads_ = 0;
  fabric::Time advancedTo_{};
  Epoch epoch_;

  double secondsToPackAByte_ = 1e-10;  // a guess, until it is measured
  size_t unpackedStripes_ = 0;

  bool isPacking_ = false;
  fabric::Time changedAt_{};
  bool waitedLastEpoch_ = true;
  double unpackedSecondsPerByte_ = 0;  // in the last epoch without packing
  unsigned slowerEpochs_ = 0;          // in a row
  unsigned spell_ = kShortestSpell;    // epochs of packing between comparisons
  unsigned pause_ = 1;                 // epochs without packing, after it was slower
  unsigned epochsLeft_ = 0;            // of either
};

}  // namespace weft::stripe
