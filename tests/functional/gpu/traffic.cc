// Messages to and from GPU memory. The fake GPU ends a process whose CPU touches it, or whose NIC does after a free.
#include <algorithm>
#include <array>
#include <atomic>
#include <deque>
#include <thread>

#include "functional/gpu/machine.h"
#include "functional/harness/network.h"
#include "functional/harness/options.h"

namespace weft::functional {
namespace {

constexpr size_t kSpace = 400 * kKiB;
constexpr size_t kDirectEagerLimit = 8800;

struct Machine {
  const char* standIn;
  Vendor vendor;
  Mode modes;
};

Placement bestGpuPlacement() {
  return hasNewHeaders() && variable("STANDIN_RELEASE").empty() ? Placement::DmaBuf : Placement::Gpu;
}

void passesEverySizeBetweenEveryKind(Rank& self) {
  setVariable("STANDIN_NICS", "2");
  const Log log;
  Comm comm = connectRanks(self, 1, 0);
  uint64_t number = 0;
  for (const Placement from : {Placement::Host, Placement::Gpu, bestGpuPlacement()}) {
    for (const Placement to : {Placement::Host, Placement::Gpu, bestGpuPlacement()}) {
      Allocation allocation(comm, comm.sends() ? from : to, kSpace, static_cast<int>(number % 2));
      for (const size_t bytes : {size_t{0}, size_t{1}, size_t{8}, kDirectEagerLimit, kDirectEagerLimit + 1, kEagerLimit,
                                 kEagerLimit + 1, 300 * kKiB, size_t{24}}) {
        passMessage(comm, allocation, bytes, ++number);
        if (!comm.sends() && allocation.onGpu()) CHECK(gpu().isFlushed(allocation.slice(0, 0).data, kSpace));
      }
    }
  }
  self.barrier();
  if (hasNewHeaders()) log.checkNoWarning();
}

// NCCL 2.20 to 2.23 and RCCL connect to themselves on one thread, register a user's buffer there, and use it elsewhere.
void registersThroughItself(Rank& self) {
  constexpr int kRcclAbi = 8;
  const std::unique_ptr<Net> net = startNet(kRcclAbi);
  Ring loop(*net);
  Allocation user(loop.out, Placement::Gpu, kSpace);
  Comm comm = connectRanks(self, 1, 0);
  passMessage(comm, user, 100, 1);
  passMessage(comm, user, 300 * kKiB, 2);
  self.barrier();
  if (comm.sends()) return self.barrier();
  // The end of the registration reaches the other comm.
  Request orphan = comm.post(user.slice(0, kSpace));
  user.free();
  CHECK_EQ(orphan.wait(), Result::InvalidUsage);
  self.barrier();
}

// Receives of every kind are under way, and a flush, when the memory is freed.
void abortsInMidFlight(Rank& self) {
  constexpr size_t kPiece = 256 * kKiB;
  constexpr size_t kPieces = 16;
  Comm bystander = connectRanks(self, 1, 0);
  Allocation lasting(bystander, bestGpuPlacement(), kSpace);
  for (uint64_t round = 0; round < 3; ++round) {
    Comm comm = connectRanks(self, 1, 0);
    Allocation allocation(comm, comm.sends() && round == 0 ? Placement::Host : bestGpuPlacement(), kPieces * kPiece);
    std::deque<Request> requests;
    for (size_t i = 0; i < kPieces; ++i) {
      requests.push_back(comm.post(allocation.slice(i * kPiece, comm.sends() && round < 2 ? 8 * kKiB : kPiece)));
    }
    if (!comm.sends()) {
      CHECK_OK(requests.front().wait());
      void* unfinished = nullptr;
      CHECK_OK(comm.net().iflush(comm.raw(), allocation.slice(0, 1), unfinished));
      CHECK(unfinished != nullptr);
      allocation.free();
      bool done = false;
      const Result result = comm.net().test(unfinished, done, {});
      CHECK_EQ(result, done ? Result::Success : Result::InvalidUsage);
    }
    for (Request& request : requests) request.wait();
    self.barrier();
    allocation.free();
    comm.close();
    self.barrier();
    passMessage(bystander, lasting, 8, 2 * round);
    passMessage(bystander, lasting, 200 * kKiB, 2 * round + 1);
  }
  self.barrier();
}

void survivesALostRail(Rank& self) {
  const Network network(self, rails(self, 2));
  Comm comm = connectRanks(self, 1, 0);
  Allocation onHost(comm, Placement::Host, kSpace);
  Allocation onGpu(comm, bestGpuPlacement(), kSpace);
  for (uint64_t number = 0; number < 24; ++number) {
    // Unlike a cut cable, this also keeps the NIC from reaching itself.
    if (number == 8 && !comm.sends()) shell("ip address flush dev rail0");
    const bool small = number % 2 == 0;
    passMessage(comm, comm.sends() && small ? onHost : onGpu, small ? 64 : 300 * kKiB, number);
  }
  self.barrier();
}

// Closing an endpoint with a read under way takes cxi 3 s. Registering memory takes the device's lock, and so shows
// whether that holds up anybody else.
void holdsUpNobodyForALostRead(Rank& self) {
  setVariable("STANDIN_RELEASE", "2.6");
  const Network network(self, rails(self, 2));
  Comm comm = connectRanks(self, 1, 0);
  Allocation onHost(comm, Placement::Host, kSpace);
  Allocation onGpu(comm, bestGpuPlacement(), kSpace);
  passMessage(comm, onGpu, 300 * kKiB, 1);
  std::atomic<bool> isOver = false;
  Seconds longest = 0;
  std::thread bystander([&] {
    for (; !isOver; sleepFor(0.01)) {
      const Seconds start = now();
      const Memory memory(comm, 8);
      longest = std::max(longest, now() - start);
    }
  });
  if (!comm.sends()) shell("ip address flush dev rail0");
  self.barrier();
  // It finds no grant, so the receiver's first NIC tries to read it into the GPU.
  if (!comm.sends()) self.barrier();
  passMessage(comm, comm.sends() ? onHost : onGpu, 64, 2);
  if (comm.sends()) self.barrier();
  self.barrier();
  isOver = true;
  bystander.join();
  note(text("registering took at most ", longest, " s"));
  CHECK_IF_ALONE(longest < 2.5);
}

void failsOverToANeighbour(Rank& self) {
  setVariable("OFI_NCCL_FORCE_NUM_RAILS", "1");
  survivesALostRail(self);
}

void doesWithoutAStandbyThatCannotRegister(Rank& self) {
  setVariable("OFI_NCCL_FORCE_NUM_RAILS", "1");
  setVariable("STANDIN_GPU", "rail1:peermem rail1:dma-buf");
  const Network network(self, rails(self, 2));
  const Log log;
  Comm comm = connectRanks(self, 1, 0);
  Allocation onGpu(comm, bestGpuPlacement(), kSpace);
  for (uint64_t number = 0; number < 4; ++number) passMessage(comm, onGpu, number % 2 == 0 ? 64 : 300 * kKiB, number);
  CHECK_EQ(log.warnings({"GPUDirect is off for rail1,"}).size(), 1);
  CHECK_EQ(log.warnings({"device 0 (rail0) goes without standbys", "on rail1"}).size(), 1);
  self.barrier();
}

// Only the standby could carry the message, and it would drop the second half.
void neverUsesAStandbyThatLosesBytes(Rank& self) {
  setVariable("OFI_NCCL_FORCE_NUM_RAILS", "1");
  setVariable("WEFT_PEER_TIMEOUT", "4");
  setVariable("STANDIN_GPU", "rail1:address-end rail1:dma-buf-end");
  const Network network(self, rails(self, 2));
  Comm comm = connectRanks(self, 1, 0);
  Allocation onGpu(comm, bestGpuPlacement(), kSpace);
  passMessage(comm, onGpu, 300 * kKiB, 1);
  self.barrier();
  shell("ip address flush dev rail0");
  self.barrier();
  CHECK(comm.post(onGpu.slice(0, kSpace)).wait() != Result::Success);
  self.barrier();
}

// The first NIC's copy lands but seems lost, as on a busy host. The second NIC's copy is the one to flush.
void flushesACopyThatMoved(Rank& self) {
  constexpr size_t kBytes = 24;
  setVariable("STANDIN_NICS", "2");
  setVariable("STANDIN_GPU", "lo0:small-acks");
  Comm comm = connectRanks(self, 1, 0);
  Allocation allocation(comm, comm.sends() ? Placement::Host : Placement::Gpu, kSpace);
  if (!comm.sends()) self.barrier();  // so that the message finds no grant
  passMessage(comm, allocation, kBytes, 1);
  if (comm.sends()) self.barrier();
  if (!comm.sends()) CHECK(gpu().isFlushed(allocation.slice(0, 0).data, kSpace));
  self.barrier();
}

// NCCL passes the address, since no dma-buf is advertised.
void passesEverySizeOnAnOldCxi(Rank& self) {
  setVariable("STANDIN_RELEASE", "2.3");
  passesEverySizeBetweenEveryKind(self);
}

}  // namespace

void addGpuTrafficScenarios(Scenarios& scenarios) {
  const auto add = [&](const char* name, void (*run)(Rank&), const Machine& machine) {
    // Old headers cannot keep a provider from calling CUDA.
    const Vendor vendor = hasNewHeaders() ? machine.vendor : Vendor::Hip;
    const auto setUpAndRun = [=](Rank& self) {
      setUpMachine(machine.standIn, vendor);
      run(self);
    };
    scenarios.push_back({text("gpu/", name, "/", machine.standIn, vendor == Vendor::Cuda ? "/cuda" : "/hip"), 2,
                         machine.modes, setUpAndRun});
  };
  for (const Machine& machine : {Machine{"efa-direct", Vendor::Cuda, Rdma}, Machine{"cxi", Vendor::Hip, AnyProtocol}}) {
    add("traffic", passesEverySizeBetweenEveryKind, machine);
    add("abort", abortsInMidFlight, machine);
    add("failover", survivesALostRail, {machine.standIn, machine.vendor, Rdma});
    add("neighbour", failsOverToANeighbour, machine);
    add("useless-neighbour", doesWithoutAStandbyThatCannotRegister, machine);
    add("through-itself", registersThroughItself, {machine.standIn, machine.vendor, Rdma});
  }
  add("traffic", passesEverySizeBetweenEveryKind, {"efa", Vendor::Cuda, AnyProtocol});
  add("lost-read", holdsUpNobodyForALostRead, {"cxi", Vendor::Hip, Rdma});
  if (!hasNewHeaders()) return;
  add("traffic-on-2.3", passesEverySizeOnAnOldCxi, {"cxi", Vendor::Cuda, Rdma});
  add("moved-copy", flushesACopyThatMoved, {"cxi", Vendor::Cuda, Rdma});
  add("lossy-neighbour", neverUsesAStandbyThatLosesBytes, {"efa-direct", Vendor::Cuda, Rdma});
  add("traffic", passesEverySizeBetweenEveryKind, {"efa-emulated", Vendor::Cuda, Untouched});
}

}  // namespace weft::functional
