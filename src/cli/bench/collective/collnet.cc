#include "cli/bench/collective/collnet.h"

#include <dlfcn.h>

#include <algorithm>
#include <utility>

#include "base/try.h"
#include "weft/collective.h"

namespace weft::cli {
namespace {

constexpr int kFloat32 = static_cast<int>(DataType::Float32);
constexpr int kSum = static_cast<int>(Reduction::Sum);

DataType typeOf(pack::Values values) {
  if (values == pack::Values::RandomBits) return DataType::Uint32;
  return values == pack::Values::Bf16 ? DataType::BFloat16 : DataType::Float32;
}

}  // namespace

Result<std::unique_ptr<CollNet>> CollNet::load(const std::string& path, nccl::Logger logger) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_NOLOAD);
  const void* symbol = library == nullptr ? nullptr : dlsym(library, "ncclCollNetPlugin_v8");
  if (symbol == nullptr) return std::unique_ptr<CollNet>();
  const auto& table = *static_cast<const nccl::CollNetV8*>(symbol);
  WEFT_TRY(checkCall("CollNet's init", table.init(logger)));
  return std::make_unique<CollNet>(table);
}

Result<void> CollNet::join(int device, int rank, const Exchange& exchange) {
  ListenHandle own{};
  void* listener = nullptr;
  WEFT_TRY(checkCall("CollNet's listen", table_.listen(device, own.data(), &listener)));
  const PluginObject closer(listener, table_.closeListen);

  std::vector<ListenHandle> handles = WEFT_TRY(exchange(own));
  std::vector<void*> pointers(handles.size());
  std::transform(handles.begin(), handles.end(), pointers.begin(), [](ListenHandle& handle) { return handle.data(); });
  void* comm = nullptr;
  WEFT_TRY(checkCall("CollNet's connect",
                     table_.connect(pointers.data(), static_cast<int>(handles.size()), rank, listener, &comm)));
  if (comm == nullptr) return fail(Status::SystemError, "CollNet's connect returned no comm");
  comm_ = PluginObject(comm, table_.closeColl);
  return {};
}

Result<void> CollNet::connect(RankGroup& group, int device, const Memory& memory) {
  WEFT_TRY(join(device, group.rank(), [&](const ListenHandle& own) { return exchangeHandles(group, own); }));
  int supported = 0;
  WEFT_TRY(checkCall("reduceSupport", table_.reduceSupport(kFloat32, kSum, &supported)));
  if (supported == 0) return fail(Status::InvalidUsage, "its CollNet does not sum floats");
  registration_ = WEFT_TRY(registerRegion<size_t>(table_, comm_.get(), memory));
  onGpu_ = memory.onGpu;
  return {};
}

Result<void> CollNet::start(size_t /*slot*/, const Workload& workload, const Operands& operands) {
  waiting_.emplace_back(workload, operands);
  return postWaiting();
}

Result<bool> CollNet::test(size_t /*slot*/) {
  WEFT_TRY(postWaiting());
  if (posted_.empty()) return false;
  Posted& oldest = posted_.front();
  int done = 0;
  int size = 0;
  WEFT_TRY(checkCall("test", table_.test(oldest.request, &done, &size)));
  if (done == 0) return false;
  if (const Bytes output = std::exchange(oldest.toFlush, {}); !output.empty()) {
    oldest.request = nullptr;
    WEFT_TRY(checkCall("iflush", table_.iflush(comm_.get(), output.data(), static_cast<int>(output.size()),
                                               registration_.get(), &oldest.request)));
    if (oldest.request != nullptr) return false;
  }
  posted_.pop_front();
  return true;
}

Result<void> CollNet::postWaiting() {
  for (; !waiting_.empty(); waiting_.pop_front()) {
    void* request = nullptr;
    const auto& [workload, operands] = waiting_.front();
    WEFT_TRY(post(workload, operands, &request));
    if (request == nullptr) break;
    const bool scatters = workload.operation == Operation::ReduceScatter;
    const Floats output = scatters ? workload.shareOf(workload.rank, operands.output) : operands.output;
    posted_.push_back({request, onGpu_ ? std::as_writable_bytes(output) : Bytes()});
  }
  return {};
}

Result<void> CollNet::post(const Workload& workload, const Operands& operands, void** request) {
  void* const mhandle = registration_.get();
  const auto type = static_cast<int>(typeOf(workload.values));
  const auto count = static_cast<int>(workload.bytes() / widthOf(typeOf(workload.values)));
  if (workload.operation == Operation::AllReduce) {
    return checkCall("iallreduce", table_.iallreduce(comm_.get(), operands.input.data(), operands.output.data(), count,
                                                     type, kSum, mhandle, mhandle, request));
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
                                                           workload.bytes(), type, kSum, mhandle, request));
}

}  // namespace weft::cli
