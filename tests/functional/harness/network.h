// A network of the test's own: each rank is a host in a namespace, wired to switches in one more namespace.
// Nothing has a global name, and all of it goes with the processes.
//
// In the guest of tests/verbs, each NIC also has a Soft-RoCE device. Those work only in the first namespace, so there
// the hosts share it, a NIC's name ends in that of its host, and one test runs at a time. The kernel can hang if
// such a device goes while a connection closes, so links and switches stay for the next test.
//
// Under the emulator of tests/efa, each rail also has an EFA NIC. Cuts, rates and counters then concern that too.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "functional/harness/rank.h"

namespace weft::functional {

struct Nic {
  std::string name;
  std::string address;  // with its prefix length
  int segment = 0;      // the switch that it is plugged into
  int mbits = 0;        // the rate at which it sends; 0 for no limit
};
using Nics = std::vector<Nic>;

// Rail k is the NIC "rail<k>", on switch k and in a subnet of its own.
Nic rail(const Rank& host, int index, int mbits = 0);
Nics rails(const Rank& host, int count, int mbits = 0);
std::string railAddress(int host, int index);
std::string hostName(int host);
std::string switchPortName(int host, size_t nic);

inline constexpr int kHostMtu = 9000;

enum class Fault : uint8_t {
  NoCarrier,  // the host sees its link go down; the others see silence
  SetDown,    // as by "ip link set down", which also removes the routes
  Silent,     // packets vanish in both directions
  Deaf,       // packets towards the host vanish; its own get through
};

struct Traffic {
  uint64_t received = 0;
  uint64_t sent = 0;
};

class Network {
 public:
  // For all ranks, before they start the plugin. Moves the calling thread to its host.
  Network(Rank& self, Nics nics);
  Network(const Network&) = delete;
  Network& operator=(const Network&) = delete;
  ~Network();

  // These concern the caller's own NICs, by their index.
  void cut(size_t nic, Fault fault) const;
  void heal(size_t nic, Fault fault) const;
  void shape(size_t nic, int mbits) const;
  [[nodiscard]] Traffic traffic(size_t nic) const;
  [[nodiscard]] const Nics& nics() const { return nics_; }
  // A veth passes up to 64 KiB as one packet, which no MTU stops and which is lost as a whole. This ends that.
  void disableSegmentationOffload() const;

  // These run a shell command. Only rank 0 can reach other hosts.
  void onSwitches(const std::string& command, Place place = Place()) const;
  void onHost(int host, const std::string& command) const;
  // The arguments of tc that give a NIC that rate.
  [[nodiscard]] std::string shaping(size_t nic, int mbits) const;

 private:
  void createSwitches();
  void plugIn() const;
  void setUpSoftRoce();
  [[nodiscard]] std::string switchPort(size_t nic) const;

  int host_;
  Nics nics_;
  std::vector<Traffic> trafficBefore_;  // on links that earlier tests have used
  int switches_ = -1;                   // descriptor of their namespace
  std::vector<int> hosts_;              // rank 0 holds the others' namespaces, as a host outlives its processes
};

// Runs a shell command on the calling thread's host.
void shell(const std::string& command, Place place = Place());
// Leaves the machine's network for one with nothing but loopback.
void isolateNetwork();

}  // namespace weft::functional
