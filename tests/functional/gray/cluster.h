// Hosts on slow rails that carry real packets, and the lockstep traffic between them.
#pragma once

#include <optional>
#include <vector>

#include "functional/collnet/group.h"
#include "functional/gray/exchange.h"
#include "functional/gray/lockstep.h"
#include "functional/harness/gray_fault.h"

namespace weft::functional {

inline constexpr int kGrayMbits = 50;

// With all-reduces, the last host has an aggregator instead of a rank.
enum class Pattern : uint8_t {
  Mesh,
  Star,    // between rank 0 and each of the others
  Incast,  // towards rank 0 only
  AllReduce,
  MeshAndAllReduce,
};

// Every rank makes one, and makes the same calls.
class Cluster {
 public:
  using Script = std::function<void(Lockstep&)>;

  Cluster(Rank& self, int railCount, Pattern pattern = Pattern::Mesh);
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;
  ~Cluster();

  // Rank 0 runs the script once traffic flows, and the traffic stops when it returns. An error fails the case.
  void run(size_t bytes, const Script& script);
  // The same, but it returns this rank's first error.
  Result tryRun(size_t bytes, const Script& script);

  [[nodiscard]] Rank& self() const { return self_; }
  [[nodiscard]] const Network& network() const { return network_; }
  [[nodiscard]] size_t railCount() const { return network_.nics().size(); }
  // For rank 0: each host's rank or aggregator.
  [[nodiscard]] const std::vector<pid_t>& processes() const { return processes_; }

 private:
  Result step(size_t bytes);
  Result drive(const Lockstep::Step& step, size_t bytes, const Script& script);

  Rank& self_;
  Network network_;
  Job job_;
  std::optional<Exchange> exchange_;
  std::optional<Group> group_;
  std::vector<pid_t> processes_;
};

}  // namespace weft::functional
