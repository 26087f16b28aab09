#include "host/numa.h"

#include <linux/mempolicy.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <iterator>

#include "host/cpu_share.h"

namespace weft::host {
namespace {

constexpr size_t kMaskBits = sizeof(CpuMask) * 8;

CpuMask maskOf(std::span<const unsigned> members) {
  CpuMask mask{};
  for (const unsigned member : members) {
    if (member < kMaskBits) mask[member / 64] |= uint64_t{1} << member % 64;
  }
  return mask;
}

}  // namespace

PreferredNode::PreferredNode(int node) {
  int policy = MPOL_DEFAULT;
  if (node < 0 || syscall(SYS_get_mempolicy, &policy, nullptr, 0UL, nullptr, 0UL) != 0 || policy != MPOL_DEFAULT)
    return;
  const auto member = static_cast<unsigned>(node);
  changed_ = syscall(SYS_set_mempolicy, MPOL_PREFERRED, maskOf({&member, 1}).data(), kMaskBits) == 0;
}

PreferredNode::~PreferredNode() {
  if (changed_) syscall(SYS_set_mempolicy, MPOL_DEFAULT, nullptr, 0UL);
}

void placeOnNode(std::span<std::byte> fresh, int node) {
  const PreferredNode preferred(node);
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  for (size_t at = 0; at < fresh.size(); at += page) fresh[at] = std::byte{};
}

std::vector<unsigned> allowedAmong(std::span<const unsigned> cpus) {
  const CpuMask allowed = processAffinity();
  std::vector<unsigned> both;
  std::copy_if(cpus.begin(), cpus.end(), std::back_inserter(both),
               [&](unsigned cpu) { return cpu < kMaskBits && (allowed[cpu / 64] >> cpu % 64 & 1U) != 0; });
  return both;
}

void runOn(std::span<const unsigned> cpus) {
  const CpuMask mask = maskOf(cpus);
  if (!cpus.empty()) sched_setaffinity(0, sizeof mask, reinterpret_cast<const cpu_set_t*>(mask.data()));
}

}  // namespace weft::host
