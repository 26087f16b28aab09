#include "topo/nccl_cpu.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include <algorithm>
#include <array>
#include <cstring>

#include "base/file.h"
#include "base/text.h"

namespace weft::topo {
namespace {

uint64_t hashBytewise(std::string_view text) {
  uint64_t hash = 5381;
  // Whether char is signed counts here as it does in NCCL.
  for (const char letter : text) hash = (hash * 33) ^ static_cast<uint64_t>(letter);
  return hash;
}

uint64_t hashWordwise(std::string_view text) {
  const auto stir = [](uint64_t value, unsigned shift, uint64_t factor) { return (value ^ (value >> shift)) * factor; };
  uint64_t first = 1 ^ text.size();
  uint64_t second = 1;
  for (size_t at = 0; at < text.size(); at += sizeof(uint64_t)) {
    uint64_t word = 0;
    std::memcpy(&word, &text[at], std::min(sizeof word, text.size() - at));
    first += second;
    second = stir(second ^ first, 32, 0x485cd6311b599e79);
    first = stir(first, 31, 0x9de62bbc8cef3ce3) + word;
  }
  return stir(stir(first, 31, 0xbac3bd562846de6b) + second, 32, 0x995a187a14e7b445);
}

std::string kindOfCpu() {
#if defined(__x86_64__)
  unsigned signature = 0;
  std::array<unsigned, 3> rest{};
  __cpuid(0, signature, rest[0], rest[2], rest[1]);
  const std::string vendor(reinterpret_cast<const char*>(rest.data()), sizeof rest);
  __cpuid(1, signature, rest[0], rest[1], rest[2]);
  const auto bits = [&](unsigned first, unsigned count) { return (signature >> first) & ((1U << count) - 1); };
  // NCCL shifts the extended family too, unlike the CPU's manual.
  return base::format(R"(arch="x86_64" vendor="{}" familyid="{}" modelid="{}")", vendor,
                      bits(8, 4) + (bits(20, 8) << 4), bits(4, 4) + (bits(16, 4) << 4));
#elif defined(__PPC__)
  return R"(arch="ppc64")";
#else
  return R"(arch="arm64")";
#endif
}

}  // namespace

std::string hostIdentity(const base::Environment& environment, std::string_view hostName) {
  constexpr size_t kLongest = 1023;
  if (const auto given = environment.find("NCCL_HOSTID"); given != environment.end()) {
    return given->second.substr(0, kLongest);
  }
  return base::format("{}{}", hostName, base::trim(base::readFile("/proc/sys/kernel/random/boot_id")));
}

uint64_t hostHash(std::string_view identity, int netAbi) {
  return netAbi < 10 ? hashBytewise(identity) : hashWordwise(identity);
}

std::string cpuAttributes(uint64_t hostHash) { return base::format(R"(host_hash="{:#x}" {})", hostHash, kindOfCpu()); }

}  // namespace weft::topo
