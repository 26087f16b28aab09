#include "functional/gray/growth.h"

#include <algorithm>
#include <cstdio>
#include <set>

namespace weft::functional {
namespace {

constexpr int kSpareDescriptors = 2;
constexpr double kSpareMebibytes = 4;

using SocketEnds = std::set<std::pair<std::string, std::string>>;  // local and remote address

// A rail that is out of use needs fewer descriptors, which could hide these from a count.
SocketEnds halfOpenConnections(const std::vector<pid_t>& processes) {
  constexpr unsigned kEstablished = 1;
  SocketEnds ends;
  for (const pid_t process : processes) {
    std::FILE* table = std::fopen(text("/proc/", process, "/net/tcp").c_str(), "re");
    CHECK(table != nullptr);
    for (std::array<char, 256> line{}; std::fgets(line.data(), line.size(), table) != nullptr;) {
      std::array<char, 16> local{};
      std::array<char, 16> remote{};
      unsigned state = 0;
      if (std::sscanf(line.data(), "%*d: %15s %15s %x", local.data(), remote.data(), &state) == 3 &&
          state == kEstablished)
        ends.emplace(local.data(), remote.data());
    }
    std::fclose(table);
  }
  SocketEnds alone = ends;
  for (const auto& [local, remote] : ends) alone.erase({remote, local});
  return alone;
}

}  // namespace

void forgetClosedSocketsSoon() { shell("sysctl -qw net.ipv4.tcp_orphan_retries=1"); }

Growth::Growth(const Cluster& cluster, Lockstep& traffic) : cluster_(cluster) {
  const size_t usual = traffic.bytes();
  for (const size_t bytes : {kBulkStep, kEagerLimit, usual}) {
    traffic.resize(bytes);
    for (int step = 0; step < 3; ++step) traffic.awaitStep();
  }
  for (const pid_t process : cluster.processes()) before_.push_back(Usage::of(process));
}

void Growth::remeasureMemory() {
  for (size_t host = 0; host < before_.size(); ++host)
    before_[host].mebibytes = Usage::of(cluster_.processes()[host]).mebibytes;
}

std::string Growth::awaitNone(Seconds patience) const {
  for (const Seconds start = now();;) {
    // The hosts are read one after another, so a connection that is just opening or closing looks half open once.
    const SocketEnds suspects = halfOpenConnections(cluster_.processes());
    sleepFor(0.2);
    SocketEnds halfOpen = halfOpenConnections(cluster_.processes());
    std::erase_if(halfOpen, [&](const auto& end) { return !suspects.contains(end); });

    int descriptors = -before_[0].descriptors;
    double mebibytes = -before_[0].mebibytes;
    std::string details;
    for (size_t host = 0; host < before_.size(); ++host) {
      const Usage usage = Usage::of(cluster_.processes()[host]);
      descriptors = std::max(descriptors, usage.descriptors - before_[host].descriptors);
      mebibytes = std::max(mebibytes, usage.mebibytes - before_[host].mebibytes);
      details += text("\n      host ", host, " went from ", before_[host], " to ", usage);
    }
    // A sanitizer holds on to freed memory, and looks for leaks itself.
    if (halfOpen.empty() && descriptors <= kSpareDescriptors && (mebibytes <= kSpareMebibytes || isSanitized()))
      return text("growth of ", descriptors, " descriptors and ", mebibytes, " MiB after ", now() - start, " s");
    if (now() - start <= patience) continue;
    for (int host = 0; host < cluster_.self().count(); ++host)
      cluster_.network().onHost(host, text("echo host ", host, ":; ss -Htnop state established"));
    // On an overloaded host, one sound rail after another is tested, each on connections of its own.
    failIfAlone(text("something has piled up", details, "\n      ", halfOpen.size(), " connections have no other end"));
  }
}

}  // namespace weft::functional
