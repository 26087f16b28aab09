#include "gpu/rank.h"

#include <dlfcn.h>

#include <chrono>
#include <cstdio>
#include <fstream>
#include <thread>
#include <utility>

#include "gpu/die.h"

namespace weft::gpu {
namespace {

constexpr ncclDataType_t kType = ncclUint32;
constexpr int kSpoiltByte = 0xa5;
constexpr Element kSpoiltElement = 0xa5a5a5a5;

constexpr std::chrono::seconds kIdLimit{60};

void publishId(const ncclUniqueId& id, const std::string& path) {
  const std::string draft = path + ".draft";
  std::ofstream file(draft, std::ios::binary);
  file.write(id.internal, sizeof id.internal);
  file.close();
  if (!file || std::rename(draft.c_str(), path.c_str()) != 0) die("cannot write {}", path);
}

ncclUniqueId awaitId(const std::string& path) {
  const auto deadline = std::chrono::steady_clock::now() + kIdLimit;
  ncclUniqueId id{};
  while (!std::ifstream(path, std::ios::binary).read(id.internal, sizeof id.internal)) {
    if (std::chrono::steady_clock::now() > deadline) die("rank 0 did not write {}", path);
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return id;
}

template <class Function>
void find(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(dlsym(library, name));
  if (function == nullptr) die("libnccl has no {}", name);
}

}  // namespace

Nccl Nccl::open(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) die("cannot load libnccl: {}", dlerror());
  Nccl nccl{};
  find(library, "ncclGetUniqueId", nccl.getUniqueId);
  find(library, "ncclGetVersion", nccl.getVersion);
  find(library, "ncclCommInitRankConfig", nccl.commInitRankConfig);
  find(library, "ncclCommSplit", nccl.commSplit);
  find(library, "ncclCommAbort", nccl.commAbort);
  find(library, "ncclCommDestroy", nccl.commDestroy);
  find(library, "ncclCommGetAsyncError", nccl.commGetAsyncError);
  find(library, "ncclCommRegister", nccl.commRegister);
  find(library, "ncclCommDeregister", nccl.commDeregister);
  find(library, "ncclMemAlloc", nccl.memAlloc);
  find(library, "ncclMemFree", nccl.memFree);
  find(library, "ncclGetErrorString", nccl.getErrorString);
  find(library, "ncclGetLastError", nccl.getLastError);
  find(library, "ncclAllReduce", nccl.allReduce);
  find(library, "ncclAllGather", nccl.allGather);
  find(library, "ncclReduceScatter", nccl.reduceScatter);
  find(library, "ncclBroadcast", nccl.broadcast);
  find(library, "ncclSend", nccl.send);
  find(library, "ncclRecv", nccl.recv);
  find(library, "ncclGroupStart", nccl.groupStart);
  find(library, "ncclGroupEnd", nccl.groupEnd);
  return nccl;
}

Rank::Rank(const std::string& libnccl, int rank, int ranks, size_t capacity, bool registers)
    : nccl_(Nccl::open(libnccl)), rank_(rank), ranks_(ranks), registers_(registers), host_(capacity + 1) {
  require(cudaSetDevice(0), "cudaSetDevice");
  require(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "cudaStreamCreateWithFlags");
  for (Element** buffer : {&input_, &output_}) {
    auto** address = reinterpret_cast<void**>(buffer);
    const size_t bytes = host_.size() * sizeof(Element);
    registers_ ? require(nccl_.memAlloc(address, bytes), "ncclMemAlloc")
               : require(cudaMalloc(address, bytes), "cudaMalloc");
  }
}

Rank::~Rank() {
  destroy();
  for (Element* buffer : {input_, output_}) {
    registers_ ? require(nccl_.memFree(buffer), "ncclMemFree") : require(cudaFree(buffer), "cudaFree");
  }
  require(cudaStreamDestroy(stream_), "cudaStreamDestroy");
}

ncclUniqueId Rank::makeId() {
  ncclUniqueId id{};
  require(nccl_.getUniqueId(&id), "ncclGetUniqueId");
  return id;
}

ncclConfig_t Rank::defaultConfig() const {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  int loaded = 0;
  require(nccl_.getVersion(&loaded), "ncclGetVersion");
  config.version = std::min(config.version, static_cast<unsigned>(loaded));
  return config;
}

void Rank::join(const std::string& idPath, ncclConfig_t config) {
  if (rank_ == 0) publishId(makeId(), idPath);
  join(awaitId(idPath), config);
}

void Rank::split(bool sharesResources) {
  ncclConfig_t config = defaultConfig();
  config.splitShare = sharesResources ? 1 : 0;
  parents_.push_back(comm_);
  rank_ = ranks_ - 1 - rank_;
  require(nccl_.commSplit(parents_.back(), 0, rank_, &comm_, &config), "ncclCommSplit");
}

void Rank::destroy() {
  dropGraph();
  for (void* handle : std::exchange(registrations_, {}))
    require(nccl_.commDeregister(comm_, handle), "ncclCommDeregister");
  if (comm_ != nullptr) parents_.push_back(std::exchange(comm_, nullptr));
  for (; !parents_.empty(); parents_.pop_back()) require(nccl_.commDestroy(parents_.back()), "ncclCommDestroy");
}

void Rank::abort() {
  require(nccl_.commAbort(std::exchange(comm_, nullptr)), "ncclCommAbort");
  wait();
}

void Rank::join(const ncclUniqueId& id, ncclConfig_t config) {
  settle(nccl_.commInitRankConfig(&comm_, ranks_, id, rank_, &config), "ncclCommInitRankConfig");
  if (!registers_) return;
  for (Element* buffer : {input_, output_}) {
    void*& handle = registrations_.emplace_back();
    require(nccl_.commRegister(comm_, buffer, host_.size() * sizeof(Element), &handle), "ncclCommRegister");
  }
}

void Rank::prepare(const Operation& operation) {
  const size_t count = operation.inputCount();
  for (size_t i = 0; i < count; ++i) host_[i] = operation.input(rank_, i);
  require(cudaMemcpyAsync(input_, host_.data(), count * sizeof(Element), cudaMemcpyHostToDevice, stream_), "copy in");
  spoilOutput(operation);
}

void Rank::spoilOutput(const Operation& operation) {
  require(cudaMemsetAsync(output_, kSpoiltByte, (operation.outputCount() + 1) * sizeof(Element), stream_), "memset");
  wait();
}

void Rank::launch(const Operation& operation) {
  const size_t count = operation.count;
  // Only sums depend on the type.
  const bool isBf16 = operation.values == Values::Bf16;
  const ncclDataType_t sumType = operation.values == Values::Random ? kType : isBf16 ? ncclBfloat16 : ncclFloat32;
  const size_t sumCount = isBf16 ? 2 * count : count;
  switch (operation.collective) {
    case Collective::AllReduce:
      return settle(nccl_.allReduce(input_, output_, sumCount, sumType, ncclSum, comm_, stream_), "ncclAllReduce");
    case Collective::AllGather:
      return settle(nccl_.allGather(input_, output_, count, kType, comm_, stream_), "ncclAllGather");
    case Collective::ReduceScatter:
      return settle(nccl_.reduceScatter(input_, output_, sumCount, sumType, ncclSum, comm_, stream_),
                    "ncclReduceScatter");
    case Collective::Broadcast:
      return settle(nccl_.broadcast(input_, output_, count, kType, operation.root(), comm_, stream_), "ncclBroadcast");
    case Collective::AllToAll:
      return launchAllToAll(count);
  }
}

void Rank::launchAllToAll(size_t count) {
  require(nccl_.groupStart(), "ncclGroupStart");
  for (int peer = 0; peer < ranks_; ++peer) {
    const size_t share = static_cast<size_t>(peer) * count;
    require(nccl_.send(input_ + share, count, kType, peer, comm_, stream_), "ncclSend");
    require(nccl_.recv(output_ + share, count, kType, peer, comm_, stream_), "ncclRecv");
  }
  settle(nccl_.groupEnd(), "ncclGroupEnd");
}

void Rank::capture(const Operation& operation) {
  dropGraph();
  cudaGraph_t graph = nullptr;
  require(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeThreadLocal), "cudaStreamBeginCapture");
  launch(operation);
  require(cudaStreamEndCapture(stream_, &graph), "cudaStreamEndCapture");
  require(cudaGraphInstantiate(&graph_, graph), "cudaGraphInstantiate");
  require(cudaGraphDestroy(graph), "cudaGraphDestroy");
}

void Rank::replay() { require(cudaGraphLaunch(graph_, stream_), "cudaGraphLaunch"); }

void Rank::dropGraph() {
  if (graph_ != nullptr) require(cudaGraphExecDestroy(std::exchange(graph_, nullptr)), "cudaGraphExecDestroy");
}

void Rank::settle(ncclResult_t result, const char* what) const {
  while (result == ncclInProgress) require(nccl_.commGetAsyncError(comm_, &result), "ncclCommGetAsyncError");
  require(result, what);
}

void Rank::wait() { require(cudaStreamSynchronize(stream_), "cudaStreamSynchronize"); }

void Rank::waitOrReportError() {
  while (cudaStreamQuery(stream_) == cudaErrorNotReady) {
    ncclResult_t state = ncclSuccess;
    require(nccl_.commGetAsyncError(comm_, &state), "ncclCommGetAsyncError");
    require(state, "a running collective");
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  wait();
}

void Rank::verify(const Operation& operation) {
  const size_t count = operation.outputCount();
  require(cudaMemcpyAsync(host_.data(), output_, (count + 1) * sizeof(Element), cudaMemcpyDeviceToHost, stream_),
          "copy out");
  wait();
  for (size_t i = 0; i <= count; ++i) {
    if (i < count ? operation.isRightOutput(rank_, i, host_[i]) : host_[i] == kSpoiltElement) continue;
    die("rank {} of {}, {} of count {}, round {}: element {} is wrong: {:#x}", rank_, ranks_, operation.name(),
        operation.count, operation.round, i, host_[i]);
  }
}

void Rank::copyIn(std::span<const std::byte> data) {
  require(cudaMemcpyAsync(output_, data.data(), data.size(), cudaMemcpyHostToDevice, stream_), "copy in");
  wait();
}

void Rank::launchAllReduceInPlace(size_t count, ncclDataType_t type, ncclRedOp_t reduction) {
  require(nccl_.allReduce(output_, output_, count, type, reduction, comm_, stream_), "ncclAllReduce");
}

void Rank::copyOut(std::span<std::byte> data) {
  require(cudaMemcpyAsync(data.data(), output_, data.size(), cudaMemcpyDeviceToHost, stream_), "copy out");
  wait();
}

void Rank::require(cudaError_t result, const char* what) const {
  if (result != cudaSuccess) die("rank {}: {}: {}", rank_, what, cudaGetErrorString(result));
}

void Rank::require(ncclResult_t result, const char* what) const {
  if (result == ncclSuccess) return;
  die("rank {}: {}: {}: {}", rank_, what, nccl_.getErrorString(result), nccl_.getLastError(comm_));
}

}  // namespace weft::gpu
