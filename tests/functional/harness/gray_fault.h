// Faults that leave a link half working. Rank 0 brings them about, on any host's cable.
#pragma once

#include <atomic>
#include <cstddef>
#include <string>
#include <thread>

#include "functional/harness/network.h"

namespace weft::functional {

// A host's NIC, and the switch port that it is plugged into.
struct Port {
  int host = 0;
  size_t nic = 0;
};

// What is wrong with a port. "In" is towards the host, and zero means that nothing is.
struct Impairment {
  int mtu = 0;  // of the switch port; larger packets vanish in both directions
  double mbitsIn = 0;
  double mbitsOut = 0;

  double lossIn = 0;  // in percent
  double lossOut = 0;
  int losesAbove = 0;  // bytes; smaller packets are spared

  // One incoming packet in so many has two bytes rewritten, and TCP's checksum does not show it.
  int corruptsLarge = 0;  // 2,000 bytes into packets of over 4,000
  int corruptsSmall = 0;  // the end of packets that hold little more than a message's headers
  // One in so many packets that begin with the header of an RMA write has its address changed.
  int misplacesWrites = 0;

  // After one in so many incoming packets from the middle of a message, its connection is silent for good: healing
  // does not bring it back.
  int silencesConnections = 0;

  bool noCarrier = false;
  Seconds flapsEvery = 0;  // all of the above comes and goes, for this long each
};

inline constexpr Impairment kSilence{.lossIn = 100, .lossOut = 100};

// Lasts as long as the object. A port has one at a time. Sizes of packets mean nothing until all hosts have called
// Network::disableSegmentationOffload.
class GrayFault {
 public:
  GrayFault(const Network& network, Port port, const Impairment& impairment);
  GrayFault(const GrayFault&) = delete;
  GrayFault& operator=(const GrayFault&) = delete;
  ~GrayFault();

  // Waits until a packet has been lost or corrupted, or a connection silenced.
  void awaitHit(Place place = Place()) const;

 private:
  void begin() const;
  void end() const;
  void flap() const;
  [[nodiscard]] std::string rules() const;

  const Network& network_;
  Port port_;
  Impairment impairment_;
  std::string name_;  // of the switch port, and of its table in nftables
  std::atomic<bool> ending_ = false;
  std::thread flapper_;
};

}  // namespace weft::functional
