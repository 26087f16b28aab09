// What the plugin advertises on each kind of machine, what it says about that, and what it refuses.
#include <sched.h>

#include "functional/gpu/machine.h"
#include "functional/harness/collnet.h"
#include "functional/harness/network.h"
#include "functional/harness/options.h"
#include "functional/harness/tuner.h"

namespace weft::functional {
namespace {

constexpr int kHostOnly = nccl::kPtrHost;
constexpr int kByAddress = nccl::kPtrHost | nccl::kPtrCuda;
constexpr int kAsDmaBuf = nccl::kPtrHost | nccl::kPtrDmaBuf;
constexpr int kBothWays = kByAddress | kAsDmaBuf;

struct SupportCase {
  const char* name;
  const char* standIn;
  Vendor vendor;
  void (*prepare)();
  int ptrSupport;
  const char* words;      // in the one log line about GPU support
  const char* ncclProto;  // what the plugin sets NCCL_PROTO to when it has no tuner
};

void lack(const char* features) { setVariable("STANDIN_GPU", features); }

void useRelease(const char* release) { setVariable("STANDIN_RELEASE", release); }

// p5en's NIC has writes, and declines to promise their order.
void beInstance(const char* productName) {
  lack("order-option");
  CHECK_EQ(unshare(CLONE_NEWNS), 0);
  shell(text("mount --make-rprivate / && mount -t tmpfs tmpfs /sys/class && mkdir -p /sys/class/dmi/id && echo ",
             productName, " >/sys/class/dmi/id/product_name"));
}

const std::vector<SupportCase> onNewHeaders{
    {"all", "efa-direct", Vendor::Cuda, [] {}, kBothWays, "CUDA memory is registered by address and as dma-buf", ""},
    {"rocm", "cxi", Vendor::Hip, [] {}, kBothWays, "ROCm memory is registered by address and as dma-buf", "Simple"},
    {"unordered", "efa-emulated", Vendor::Cuda, [] {}, kBothWays, "GPUDirect is on", "Simple"},
    {"no-peermem", "efa", Vendor::Cuda, [] { lack("peermem"); }, kAsDmaBuf, "only as dma-buf (a trial by address", ""},
    {"old-kernel", "efa", Vendor::Cuda, [] { lack("dma-buf"); }, kByAddress, "only by address (dma-buf", ""},
    {"cxi-1.22/cuda", "cxi", Vendor::Cuda, [] { useRelease("1.22"); }, kHostOnly, "use libfabric 2.0", "Simple"},
    {"cxi-1.22/hip", "cxi", Vendor::Hip, [] { useRelease("1.22"); }, kByAddress, "cxi before libfabric 2.5", "Simple"},
    {"cxi-2.4", "cxi", Vendor::Cuda, [] { useRelease("2.4"); }, kByAddress, "cxi before libfabric 2.5", "Simple"},
    {"cxi-2.5", "cxi", Vendor::Cuda, [] { useRelease("2.5"); }, kBothWays, "by address and as dma-buf", "Simple"},
    {"p5en", "efa", Vendor::Cuda, [] { beInstance("p5en.48xlarge"); }, kBothWays, "GPUDirect is on", ""},
    {"not-p5en", "efa", Vendor::Cuda, [] { beInstance("p5e.48xlarge"); }, kBothWays, "GPUDirect is on", "Simple"},
    {"closed-driver", "efa", Vendor::Cuda, [] { gpu().exportsDmaBuf = false; }, kByAddress, "open kernel modules", ""},
    {"disabled", "efa", Vendor::Cuda, [] { setVariable("OFI_NCCL_DISABLE_DMABUF", "1"); }, kByAddress,
     "OFI_NCCL_DISABLE_DMABUF is set", ""},
    {"neither", "cxi", Vendor::Hip, [] { lack("peermem dma-buf"); }, kHostOnly, "a trial by address failed", "Simple"},
    {"no-hmem", "efa", Vendor::Cuda, [] { lack("hmem"); }, kHostOnly, "offers no GPU memory (FI_HMEM)", ""},
    {"copies", "cxi", Vendor::Cuda, [] { lack("peer-to-peer"); }, kHostOnly, "it needs GDRCopy", "Simple"},
    {"no-context", "cxi", Vendor::Cuda, [] { gpu().hasContext = false; }, kHostOnly, "has no CUDA context", "^LL128"},
    {"sockets", "tcp", Vendor::Cuda, [] {}, kHostOnly, "moves bytes with the CPU", ""},
};

const std::vector<SupportCase> onOldHeaders{
    {"rocm", "cxi", Vendor::Hip, [] {}, kByAddress, "dma-buf needs those of 1.20", "Simple"},
    {"cuda", "cxi", Vendor::Cuda, [] {}, kHostOnly, "headers of libfabric 1.17", "Simple"},
};

void checkSupport(const SupportCase& expected, Rank& self) {
  setUpMachine(expected.standIn, expected.vendor);
  expected.prepare();
  setVariable("NCCL_TUNER_PLUGIN", "none");
  const Log log;
  Properties properties;
  CHECK_OK(self.net().properties(0, properties));
  CHECK_EQ(properties.ptrSupport, expected.ptrSupport);
  CHECK_EQ(log.infos({expected.words}).size() + log.warnings({expected.words}).size(), 1);
  CHECK_EQ(variable("NCCL_PROTO"), expected.ncclProto);
  if (expected.ptrSupport != kHostOnly && hasNewHeaders()) log.checkNoWarning();

  // What it advertises works, and nothing else is taken.
  Ring ring(self.net());
  std::byte* address = gpu().allocate(kKiB, 0, false);
  uint64_t offset = 0;
  const int descriptor = gpu().exportDmaBuf(address, &offset);
  for (const int way : {nccl::kPtrCuda, nccl::kPtrDmaBuf}) {
    void* registration = nullptr;
    const Result result = way == nccl::kPtrCuda
                              ? self.net().regMr(ring.in.raw(), address, kKiB, way, registration)
                              : self.net().regMrDmaBuf(ring.in.raw(), address, kKiB, offset, descriptor, registration);
    CHECK_EQ(result, (expected.ptrSupport & way) != 0 ? Result::Success : Result::InvalidArgument);
    CHECK_OK(self.net().deregMr(ring.in.raw(), registration));
  }
}

void refusesWhatIsNotGpuMemory(Rank& self) {
  Ring ring(self.net());
  const auto refuses = [&](std::string_view why, const auto& call) {
    const Log log;
    void* output = nullptr;
    CHECK_EQ(call(output), Result::InvalidArgument);
    log.checkOnlyWarning({why});
  };
  Net& net = self.net();
  const Buffer host(kKiB);
  std::byte* managed = gpu().allocate(kKiB, 0, true);
  refuses("as GPU memory: it is",
          [&](void*& made) { return net.regMr(ring.in.raw(), host.bytes().data(), kKiB, nccl::kPtrCuda, made); });
  refuses("managed", [&](void*& made) { return net.regMr(ring.in.raw(), managed, kKiB, nccl::kPtrCuda, made); });
  refuses("999 is not open", [&](void*& made) { return net.regMrDmaBuf(ring.in.raw(), managed, kKiB, 0, 999, made); });

  // However small, neither a send nor a receive may leave its registration.
  const Allocation onGpu(ring.in, Placement::Gpu, kKiB);
  const Allocation onHost(ring.out, Placement::Host, kKiB);
  const Slice astride = onGpu.slice(kKiB - 4, 8);
  refuses("memory handle's range", [&](void*& request) { return net.isend(ring.out.raw(), astride, request); });
  CHECK_OK(ring.out.post(onHost.slice(0, 8)).wait());
  refuses("memory handle's range", [&](void*& /*output*/) { return ring.in.post(astride).wait(); });
}

void flushesAsAsked(Rank& self, const char* setting, bool canFlush) {
  setUpMachine("efa", Vendor::Cuda).canFlush = canFlush;
  setVariable(setting, "1");
  Ring ring(self.net());
  const Allocation source(ring.out, Placement::Gpu, kKiB, 1);
  const Allocation target(ring.in, Placement::Gpu, kKiB);
  Request receive = ring.in.post(target.slice(0, kKiB));
  CHECK_OK(ring.out.post(source.slice(0, kKiB)).wait());
  CHECK_OK(receive.wait());

  const bool disabled = contains(setting, "DISABLE");
  CHECK_EQ(flush(ring.in, target.slice(0, kKiB)), !disabled && !canFlush);
  CHECK_EQ(gpu().flushes, !disabled && canFlush ? 1 : 0);
  CHECK_EQ(gpu().isFlushed(target.slice(0, 0).data, kKiB), !disabled);
}

// The stand-in's cxi promises neither whole words nor order.
void narrowsProtocols(int abi, Vendor vendor, std::string_view ncclProto) {
  setUpMachine("cxi", vendor);
  const std::unique_ptr<Net> net = startNet(abi);
  CHECK_EQ(variable("NCCL_PROTO"), ncclProto);
  for (const size_t nodes : {1U, 2U}) {
    Properties properties;
    CHECK_OK(net->properties(0, properties));
    CHECK_EQ(protocolsLeftByTuner(abi, nodes), nodes == 1 ? "LL,LL128,Simple" : "Simple");
  }
  // A communicator on another network asks for no properties.
  if (abi < kFirstAbiWithFinalize) CHECK_EQ(protocolsLeftByTuner(abi, 2), "LL,LL128,Simple");
}

// Posts one step of each of the buffers that NCCL registers for a collective's comm. Returns those that were taken.
std::string protocolsTaken(const char* standIn, bool marked) {
  setUpMachine(standIn, Vendor::Cuda);
  const std::unique_ptr<Net> net = startNet(marked ? kFirstAbiWithMark : kFirstAbiWithMark - 1);
  Ring ring(*net);
  const Allocation ll(ring.in, Placement::Gpu, kLlBufferBytes);
  const Allocation ll128(ring.in, Placement::Gpu, kLl128BufferBytes);
  const Allocation users(ring.in, Placement::Gpu, kLl128BufferBytes);
  const auto ifTaken = [&](const Allocation& buffer, const char* name, bool polled) {
    const Log log;
    Slice step = buffer.slice(0, kEagerLimit);
    step.polled = polled;
    const Result result = ring.in.post(step).result();
    if (result == Result::Success) return text(name, " ");
    CHECK_EQ(result, Result::InvalidUsage);
    log.checkOnlyWarning({text("its ", name, " protocol"), "wrong results", "NCCL_PROTO"});
    return std::string();
  };
  return ifTaken(ll, "LL", true) + ifTaken(ll128, "LL128", true) + ifTaken(users, "Simple", false);
}

void warnsOfAnUnsafeNcclProto(Rank& self) {
  setUpMachine("cxi", Vendor::Hip);
  setVariable("NCCL_PROTO", "^LL");
  const Log log;
  self.net();
  log.checkOnlyWarning({"NCCL_PROTO=^LL allows LL128", "will fail"});
  CHECK_EQ(variable("NCCL_PROTO"), "^LL");
}

void declinesFloat8(Vendor vendor) {
  constexpr int kBFloat16 = 9;
  setUpMachine("tcp", vendor);
  const std::unique_ptr<CollNet> plugin = startCollNet(kAbiVersions.back());
  CHECK(plugin->supports(kBFloat16, 0));
  for (const int float8 : {10, 11}) CHECK_EQ(plugin->supports(float8, 0), vendor == Vendor::Cuda);
}

void allocatesOncePerProcess(Rank& /*self*/) {
  setUpMachine("cxi", Vendor::Hip);
  const Log log;
  for (int start = 0; start < 3; ++start) startNet(kFirstAbiWithFinalize);
  CHECK_EQ(log.infos({"GPUDirect is on"}).size(), 3);
  CHECK_EQ(gpu().allocations, 1);
}

}  // namespace

void addGpuSupportScenarios(Scenarios& scenarios) {
  const auto add = [&](const std::string& name, std::function<void(Rank&)> run) {
    scenarios.push_back({"gpu/" + name, 1, Untouched, std::move(run)});
  };
  for (const SupportCase& expected : hasNewHeaders() ? onNewHeaders : onOldHeaders) {
    add(text("support/", expected.name), [&](Rank& self) { checkSupport(expected, self); });
  }
  for (const int version : {5, 6}) {
    add(text("refusals/hip-", version), [=](Rank& self) {
      setUpMachine("cxi", Vendor::Hip).hipMajorVersion = version;
      refusesWhatIsNotGpuMemory(self);
    });
  }
  add("one-allocation", allocatesOncePerProcess);
  add("protocols/old-nccl", [](Rank&) { narrowsProtocols(8, Vendor::Cuda, "Simple"); });
  add("protocols/tuner-v3", [](Rank&) { narrowsProtocols(9, Vendor::Cuda, ""); });
  add("protocols/nccl-2.26", [](Rank&) { narrowsProtocols(10, Vendor::Cuda, "Simple"); });
  add("protocols/tuner-v5", [](Rank&) { narrowsProtocols(11, Vendor::Cuda, ""); });
  add("protocols/rccl", [](Rank&) { narrowsProtocols(9, Vendor::Hip, "Simple"); });
  add("protocols/warning", warnsOfAnUnsafeNcclProto);
  add("float8/cuda", [](Rank&) { declinesFloat8(Vendor::Cuda); });
  add("float8/hip", [](Rank&) { declinesFloat8(Vendor::Hip); });
  if (!hasNewHeaders()) return;
  for (const bool marked : {false, true}) {
    const char* suffix = marked ? "/marked" : "/unmarked";
    add(text("protocols/refused", suffix), [=](Rank&) { CHECK_EQ(protocolsTaken("cxi", marked), "Simple "); });
    add(text("protocols/taken", suffix), [=](Rank&) { CHECK_EQ(protocolsTaken("efa", marked), "LL LL128 Simple "); });
  }
  add("refusals/cuda", [](Rank& self) {
    setUpMachine("efa", Vendor::Cuda);
    refusesWhatIsNotGpuMemory(self);
  });
  add("flush/by-cuda", [](Rank& self) { flushesAsAsked(self, "OFI_NCCL_CUDA_FLUSH_ENABLE", true); });
  add("flush/cuda-cannot", [](Rank& self) { flushesAsAsked(self, "OFI_NCCL_CUDA_FLUSH_ENABLE", false); });
  add("flush/disabled", [](Rank& self) { flushesAsAsked(self, "OFI_NCCL_GDR_FLUSH_DISABLE", true); });
}

}  // namespace weft::functional
