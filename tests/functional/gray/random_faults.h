// Faults of every kind that overlap on many hosts and rails, and always leave one rail sound.
#pragma once

#include <list>
#include <random>

#include "functional/gray/cluster.h"

namespace weft::functional {

// For rank 0. Everything heals when the object goes.
class RandomFaults {
 public:
  struct Pace {
    Seconds betweenFaults;  // on average
    Seconds longestFault;
    Seconds soundRailMoves;  // which forces traffic back onto rails that have failed
  };

  RandomFaults(const Cluster& cluster, uint64_t seed, const Pace& pace);

  // Waits until the next fault is due, healing those that are over, and starts it.
  void addOne();
  void healAll() { active_.clear(); }
  [[nodiscard]] int count() const { return count_; }

 private:
  struct Active {
    Active(const Network& network, Port at, const Impairment& impairment, Seconds end)
        : port(at), until(end), fault(network, at, impairment) {}

    Port port;
    Seconds until;
    GrayFault fault;
  };

  size_t below(size_t limit) { return random_() % limit; }
  double upTo(double limit) { return limit * static_cast<double>(below(1000)) / 1000; }
  void moveSoundRail();
  [[nodiscard]] bool mayFail(Port port) const;

  const Cluster& cluster_;
  std::mt19937_64 random_;
  Pace pace_;
  size_t soundRail_ = 0;
  Seconds movedAt_ = now();
  std::list<Active> active_;
  int count_ = 0;
};

}  // namespace weft::functional
