#include "functional/gpu/machine.h"

#include <dlfcn.h>
#include <unistd.h>

#include "functional/harness/options.h"

namespace weft::functional {
namespace {

constexpr const char* kHeadersVariable = "STANDIN_HEADERS";
// A message starts at this odd offset, with poison before and behind it.
constexpr size_t kMargin = 13;

fake_gpu::Controls* loadedGpu = nullptr;

}  // namespace

fake_gpu::Controls& setUpMachine(const std::string& standIn, Vendor vendor) {
  setVariable("STANDIN", standIn);
  setVariable("FI_PROVIDER", standIn.substr(0, 3));
  return loadGpu(vendor);
}

fake_gpu::Controls& loadGpu(Vendor vendor) {
  void* library = dlopen(
      vendor == Vendor::Cuda ? "tests/fake_gpu/.libs/libcuda.so" : "tests/fake_gpu/.libs/libamdhip64.so", RTLD_NOW);
  if (library == nullptr) fail(dlerror());
  loadedGpu = reinterpret_cast<fake_gpu::Controls* (*)()>(dlsym(library, "fakeGpu"))();
  return gpu();
}

fake_gpu::Controls& gpu() { return *loadedGpu; }

bool hasNewHeaders() { return variable(kHeadersVariable) == "new"; }

Allocation::Allocation(Comm& comm, Placement placement, size_t bytes, int gpuNumber) : comm_(comm), bytes_(bytes) {
  address_ =
      placement == Placement::Host ? host_.emplace(bytes).bytes().data() : gpu().allocate(bytes, gpuNumber, false);
  fill(contents(), kPoison);
  if (placement != Placement::DmaBuf) {
    CHECK_OK(comm.net().regMr(comm.raw(), address_, bytes, host_ ? nccl::kPtrHost : nccl::kPtrCuda, registration_));
    return;
  }
  uint64_t offset = 0;
  const int descriptor = gpu().exportDmaBuf(address_, &offset);
  CHECK_OK(comm.net().regMrDmaBuf(comm.raw(), address_, bytes, offset, descriptor, registration_));
  CHECK_EQ(close(descriptor), 0);
}

Bytes Allocation::contents() const { return {host_ ? address_ : gpu().view(address_), bytes_}; }

void Allocation::free() {
  if (registration_ == nullptr) return;
  CHECK_OK(comm_.net().deregMr(comm_.raw(), std::exchange(registration_, nullptr)));
  host_ ? host_->revoke() : gpu().free(address_);
}

bool flush(Comm& in, const Slice& slice) {
  void* request = nullptr;
  CHECK_OK(in.net().iflush(in.raw(), slice, request));
  if (request != nullptr) CHECK_OK(Request(in.net(), request, 0, Result::Success).wait());
  return request != nullptr;
}

void passMessage(Comm& comm, Allocation& allocation, size_t bytes, uint64_t number) {
  const Bytes all = allocation.contents();
  const Bytes message = all.subspan(kMargin, bytes);
  if (comm.sends()) {
    writePattern(message, number);
    return CHECK_OK(comm.post(allocation.slice(kMargin, bytes)).wait());
  }
  const Slice space = allocation.slice(kMargin, all.size() - kMargin);
  Request receive = comm.post(space);
  CHECK_OK(receive.wait());
  CHECK_EQ(receive.size(), bytes);
  const bool needsFlush = allocation.onGpu() && bytes > 0;
  if (needsFlush) CHECK(!gpu().isFlushed(space.data, bytes));
  CHECK_EQ(flush(comm, space), needsFlush);
  CHECK(holdsPattern(message, number));
  fill(message, kPoison);
  CHECK(holdsOnly(all, kPoison));
}

void addGpuScenarios(Scenarios& scenarios) {
  if (variable(kHeadersVariable).empty()) return;
  addGpuTrafficScenarios(scenarios);
  addGpuSupportScenarios(scenarios);
  addGpuTrialScenarios(scenarios);
  addGpuCollNetScenarios(scenarios);
  if (hasNewHeaders()) addGpuDirectWindowScenarios(scenarios);
}

}  // namespace weft::functional
