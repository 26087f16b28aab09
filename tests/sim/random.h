#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <utility>
#include <vector>

#include "fabric/host.h"

namespace weft::sim {

using fabric::Time;

// SplitMix64, with its own distributions: the standard ones differ between libraries, and a seed must not.
// For the same reason, never draw twice among the operands of one call or operator.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  uint64_t next() {
    uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
  }

  size_t below(size_t limit) { return next() % limit; }
  size_t between(size_t least, size_t most) { return least + below(most - least + 1); }
  bool chance(double probability) {
    return probability > 0 && static_cast<double>(next() >> 11) < probability * 0x1p53;
  }

  // Small values are about as likely as large ones, octave by octave.
  size_t spread(size_t least, size_t most) {
    size_t octaves = 0;
    while ((most >> (octaves + 1)) > least) ++octaves;
    return between(least, most >> below(octaves + 1));
  }
  Time spread(Time least, Time most) {
    return Time(spread(static_cast<size_t>(least.count()), static_cast<size_t>(most.count())));
  }
  Time upTo(Time most) { return Time(between(0, static_cast<size_t>(most.count()))); }

  template <class T>
  T oneOf(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }

  template <class T>
  void shuffle(std::vector<T>& items) {
    for (size_t left = items.size(); left > 1; --left) std::swap(items[left - 1], items[below(left)]);
  }

 private:
  uint64_t state_;
};

}  // namespace weft::sim
