#include "cli/net/collnet.h"

#include <dlfcn.h>

#include <algorithm>
#include <vector>

#include "base/try.h"
#include "cli/net/connection.h"
#include "cli/net/nccl_result.h"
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

Result<void> CollNet::connect(Group& group, int device, Bytes memory) {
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

Result<void*> CollNet::allReduce(std::span<float> input, std::span<float> output) {
  void* request = nullptr;
  WEFT_TRY(checkCall("iallreduce",
                     table_.iallreduce(comm_.get(), input.data(), output.data(), static_cast<int>(input.size()),
                                       kFloat32, kSum, registration_.get(), registration_.get(), &request)));
  return request;
}

Result<void*> CollNet::allGather(std::span<float> share, std::span<float> whole) {
  if (table_.iallgather == nullptr) return fail(Status::InvalidUsage, "its CollNet has no iallgather");
  void* request = nullptr;
  auto part = partOf(whole);
  WEFT_TRY(checkCall("iallgather", table_.iallgather(comm_.get(), share.data(), 1, &part, share.size_bytes(), 0,
                                                     whole.size_bytes(), registration_.get(), &request)));
  return request;
}

Result<void*> CollNet::reduceScatter(std::span<float> whole, std::span<float> share) {
  if (table_.ireducescatter == nullptr) return fail(Status::InvalidUsage, "its CollNet has no ireducescatter");
  void* request = nullptr;
  auto part = partOf(whole);
  WEFT_TRY(checkCall("ireducescatter",
                     table_.ireducescatter(comm_.get(), 1, &part, share.data(), share.size_bytes(), 0,
                                           whole.size_bytes(), kFloat32, kSum, registration_.get(), &request)));
  return request;
}

Result<bool> CollNet::test(void* request) {
  int done = 0;
  int size = 0;
  WEFT_TRY(checkCall("test", table_.test(request, &done, &size)));
  return done != 0;
}

nccl::Part<uint32_t> CollNet::partOf(std::span<float> whole) const {
  return {registration_.get(), whole.data(), static_cast<uint32_t>(whole.size_bytes())};
}

}  // namespace weft::cli
