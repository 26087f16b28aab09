#include "cli/bench/collective/collnet.h"

#include <dlfcn.h>

#include <algorithm>

#include "base/try.h"
#include "weft/collective.h"

namespace weft::cli {
namespace {

constexpr int kFloat32 = static_cast<int>(DataType::Float32);
constexpr int kSum = static_cast<int>(Reduction::Sum);

}  // namespace

Result<std::unique_ptr<CollNet>> CollNet::load(const std::string& path, nccl::Logger logger) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_NOLOAD);
  const void* symbol = library == nullptr ? nullptr : dlsym(library, "ncclCollNetPlugin_v8");
  if (symbol == nullptr) return std::unique_ptr<CollNet>();
  const auto& table = *static_cast<const nccl::CollNetV8*>(symbol);
  WEFT_TRY(checkCall("CollNet's init", table.init(logger)));
  return std::make_unique<CollNet>(table);
}

Result<void> CollNet::connect(RankGroup& group, int device, Bytes memory) {
  ListenHandle own{};
  void* listener = nullptr;
  WEFT_TRY(checkCall("CollNet's listen", table_.listen(device, own.data(), &listener)));
  const PluginObject closer(listener, table_.closeListen);

  std::vector<ListenHandle> handles = WEFT_TRY(exchangeHandles(group, own));
  std::vector<void*> pointers(handles.size());
  std::transform(handles.begin(), handles.end(), pointers.begin(), [](ListenHandle& handle) { return handle.data(); });
  void* comm = nullptr;
  WEFT_TRY(
      checkCall("CollNet's connect", table_.connect(pointers.data(), group.size(), group.rank(), listener, &comm)));
  if (comm == nullptr) return fail(Status::SystemError, "CollNet's connect returned no comm");
  comm_ = PluginObject(comm, table_.closeColl);

  int supported = 0;
  WEFT_TRY(checkCall("reduceSupport", table_.reduceSupport(kFloat32, kSum, &supported)));
  if (supported == 0) return fail(Status::InvalidUsage, "its CollNet does not sum floats");
  void* registration = nullptr;
  WEFT_TRY(checkCall("regMr", table_.regMr(comm, memory.data(), memory.size(), nccl::kPtrHost, &registration)));
  registration_ = PluginObject(registration, [deregMr = table_.deregMr, comm](void* ended) { deregMr(comm, ended); });
  return {};
}

Result<void> CollNet::start(size_t /*slot*/, const Workload& workload, const Operands& operands) {
  waiting_.emplace_back(workload, operands);
  return postWaiting();
}

Result<bool> CollNet::test(size_t /*slot*/) {
  WEFT_TRY(postWaiting());
  if (requests_.empty()) return false;
  int done = 0;
  int size = 0;
  WEFT_TRY(checkCall("test", table_.test(requests_.front(), &done, &size)));
  if (done != 0) requests_.pop_front();
  return done != 0;
}

Result<void> CollNet::postWaiting() {
  for (; !waiting_.empty(); waiting_.pop_front()) {
    void* request = nullptr;
    WEFT_TRY(post(waiting_.front().first, waiting_.front().second, &request));
    if (request == nullptr) break;
    requests_.push_back(request);
  }
  return {};
}

Result<void> CollNet::post(const Workload& workload, const Operands& operands, void** request) {
  void* const mhandle = registration_.get();
  if (workload.operation == Operation::AllReduce) {
    return checkCall("iallreduce",
                     table_.iallreduce(comm_.get(), operands.input.data(), operands.output.data(),
                                       static_cast<int>(workload.elements), kFloat32, kSum, mhandle, mhandle, request));
  }
  const bool gathers = workload.operation == Operation::AllGather;
  const Floats share = workload.shareOf(workload.rank, gathers ? operands.input : operands.output);
  nccl::Part<uint32_t> whole{mhandle, (gathers ? operands.output : operands.input).data(),
                             static_cast<uint32_t>(workload.bytes())};
  if (gathers) {
    if (table_.iallgather == nullptr) return fail(Status::InvalidUsage, "its CollNet has no iallgather");
    return checkCall("iallgather", table_.iallgather(comm_.get(), share.data(), 1, &whole, share.size_bytes(), 0,
                                                     workload.bytes(), mhandle, request));
  }
  if (table_.ireducescatter == nullptr) return fail(Status::InvalidUsage, "its CollNet has no ireducescatter");
  return checkCall("ireducescatter", table_.ireducescatter(comm_.get(), 1, &whole, share.data(), share.size_bytes(), 0,
                                                           workload.bytes(), kFloat32, kSum, mhandle, request));
}

}  // namespace weft::cli
