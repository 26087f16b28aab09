#include "efa/emulator/fabric.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "efa/emulator/settings.h"

namespace weft::efa {
namespace {

void initialize(Fabric& shared) {
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  pthread_mutex_init(&shared.mutex, &attributes);
  shared.deviceTimeout = settings().deviceTimeout;
}

Fabric& mapFabric() {
  const std::string path = environmentVariable(kFabricVariable);
  const int file = open(path.c_str(), O_RDWR | O_CLOEXEC);
  if (file < 0) die("cannot open '" + path + "', which " + kFabricVariable + " names: " + std::strerror(errno));
  flock(file, LOCK_EX);
  const bool isFirst = lseek(file, 0, SEEK_END) == 0;
  if (isFirst && ftruncate(file, sizeof(Fabric)) != 0) die("cannot grow " + path + ": " + std::strerror(errno));
  void* memory = mmap(nullptr, sizeof(Fabric), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, file, 0);
  if (memory == MAP_FAILED) die("cannot map " + path + ": " + std::strerror(errno));
  madvise(memory, sizeof(Fabric), MADV_DONTDUMP);
  if (isFirst) initialize(*static_cast<Fabric*>(memory));
  flock(file, LOCK_UN);  // the mapping would keep it
  close(file);
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);  // where Yama is on, the test's other processes need this to deliver here
  return *static_cast<Fabric*>(memory);
}

}  // namespace

Fabric& fabric() {
  static Fabric& mapped = mapFabric();
  return mapped;
}

FabricLock::FabricLock() {
  if (pthread_mutex_lock(&fabric().mutex) == EOWNERDEAD) pthread_mutex_consistent(&fabric().mutex);
}

FabricLock::~FabricLock() { pthread_mutex_unlock(&fabric().mutex); }

bool isAlive(pid_t process) {
  char byte = 0;
  const iovec local{&byte, 1};
  const iovec nowhere{nullptr, 1};
  const int callersError = errno;
  const bool alive = process_vm_readv(process, &local, 1, &nowhere, 1, 0) >= 0 || errno != ESRCH;
  errno = callersError;
  return alive;
}

void CompletionRing::push(Completion completion) {
  if (!isReadDirectly && pushed - polled >= depth) {
    die("a completion queue of " + std::to_string(depth) + " entries overran in process " + std::to_string(owner));
  }
  const bool phase = phaseAt(pushed);
  Completion& entry = entries[pushed++ % depth];
  completion.flags.phase = !phase;
  entry = completion;
  completion.flags.phase = phase;
  std::atomic_ref(entry.flags).store(completion.flags);
}

bool Nic::permits(uint32_t domain, const Segment& segment, unsigned access) const {
  if (segment.length == 0) return true;
  const Region& region = regions[segment.key % kMaxRegions];
  return segment.key != 0 && region.key == segment.key && region.domain == domain &&
         (region.access & access) == access && segment.address >= region.address && segment.length <= region.length &&
         segment.address - region.address <= region.length - segment.length;
}

Cable& Fabric::cableAt(in_addr_t address) {
  for (uint32_t index = 0; index < cableCount; ++index) {
    if (cables[index].address == address) return cables[index];
  }
  if (cableCount == cables.size()) die("too many interfaces");
  cables[cableCount].address = address;
  return cables[cableCount++];
}

Nic& Fabric::nicAt(in_addr_t address, uint8_t ordinal) {
  Gid gid{0xfe, 0x80, 0, 0, 0, 0, 0, 0, 0x0e, 0xfa, 0, ordinal};
  std::memcpy(&gid[12], &address, sizeof address);
  if (Nic* known = findNic(gid)) return *known;
  if (nicCount == nics.size()) die("too many NICs");
  Nic& nic = nics[nicCount];
  nic.gid = gid;
  nic.cable = static_cast<uint32_t>(&cableAt(address) - cables.data());
  nic.index = nicCount++;
  return nic;
}

Nic* Fabric::findNic(const Gid& gid) {
  for (uint32_t index = 0; index < nicCount; ++index) {
    if (nics[index].gid == gid) return &nics[index];
  }
  return nullptr;
}

}  // namespace weft::efa
