#include "functional/gray/growth.h"

#include <algorithm>

namespace weft::functional {
namespace {

constexpr int kSpareDescriptors = 2;
constexpr double kSpareMebibytes = 4;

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
  for (const Seconds start = now();; sleepFor(0.2)) {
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
    if (descriptors <= kSpareDescriptors && (mebibytes <= kSpareMebibytes || isSanitized()))
      return text("growth of ", descriptors, " descriptors and ", mebibytes, " MiB after ", now() - start, " s");
    if (now() - start > patience) fail(text("descriptors or memory have piled up:", details));
  }
}

}  // namespace weft::functional
