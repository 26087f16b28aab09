#include "cli/check/trial_end.h"

#include "base/environment.h"
#include "base/try.h"
#include "cli/check/evidence.h"
#include "cli/net/plugin_path.h"

namespace weft::cli {
namespace {

// Enough in flight for the fastest NICs, and little enough for a crawling one to finish.
constexpr size_t kMessageBytes = size_t{256} << 10;
constexpr int kInFlight = 8;
constexpr size_t kSmallMessageBytes = 8;
// The plugin would pack floats, and a link would seem faster than it is.
constexpr pack::Values kUnpackable = pack::Values::RandomBits;

Result<std::shared_ptr<Gpu>> startGpuFor(const Task& task, const NicInfo& nic) {
  if (task.hostMemory) return failure(Status::InvalidUsage, kHostMemoryAsked);
  if (!nic.obstacleToGpu.empty()) return failure(Status::SystemError, nic.obstacleToGpu);
  return Gpu::startNearest(nic.pciAddress, nic.device);
}

}  // namespace

Result<Reply> TrialEnd::listen(const Task& task, const NicInfo& nic, nccl::Logger logger) {
  base::setVariable("WEFT_NICS", nic.filter);
  const Result<std::shared_ptr<Gpu>> gpu = startGpuFor(task, nic);
  const std::string path = WEFT_TRY(findOwnPlugin());
  plugin_ = WEFT_TRY(NetPlugin::load(path, logger));
  const DeviceInfo device = WEFT_TRY(plugin_->device(0));
  // An RDMA NIC that does not open must not pass because tcp works on its address.
  if (device.name != nic.name) return fail(Status::SystemError, "the plugin took {} in its place", device.name);

  const std::string obstacle = gpu ? obstacleToGpuMemory(device.pointerSupport) : gpu.error().message;
  const size_t size = Pair::memoryNeeded(kMessageBytes, {kInFlight});
  memory_ = WEFT_TRY(obstacle.empty() ? Memory::allocateOn(*gpu, size, device.pointerSupport) : Memory::allocate(size));
  connection_ = std::make_unique<Connection>(*plugin_, Deadline(task.patience(), "--patience"), memory_);
  const ListenHandle handle = WEFT_TRY(connection_->listen(0));
  return Reply{.handle = {handle.data(), handle.size()}, .memory = memory_.use(obstacle)};
}

Result<Reply> TrialEnd::run(const Task& task) {
  ListenHandle peer{};
  task.text.copy(peer.data(), peer.size());
  if (const Result<void> connected = connection_->connect(0, peer); !connected) {
    symptom_ = answersArp(task.partnerTcpAddress) ? Symptom::Firewall : Symptom::NoConnection;
    return failure(connected.error());
  }
  Pair small(*connection_, memory_, {1, Seconds(), task.marks, kUnpackable}, task.leads, task.seed);
  WEFT_TRY(watch(small, small.latency(kSmallMessageBytes)));
  Result<Reply> reply = stream(task);
  if (!reply && symptom_ == Symptom::None && connection_->largestMoved() <= kSmallMessageBytes)
    symptom_ = Symptom::OnlySmall;
  return reply;
}

Result<Pair::Measurement> TrialEnd::watch(const Pair& pair, Result<Pair::Measurement> result) {
  if (pair.foundWrongData()) symptom_ = Symptom::WrongData;
  return result;
}

Result<Reply> TrialEnd::stream(const Task& task) {
  Reply reply;
  for (const bool firstHalf : {true, false}) {
    Pair pair(*connection_, memory_, {kInFlight, task.time(), task.marks, kUnpackable}, firstHalf == task.leads,
              task.seed + (firstHalf ? 1 : 2));
    const Pair::Measurement gbit = WEFT_TRY(watch(pair, pair.bandwidth(kMessageBytes)));
    if (gbit) reply.bitsPerSecond = static_cast<uint64_t>(*gbit * 1e9);
  }
  reply.lossPpm = task.partnerTcpAddress.empty() ? 0 : lostSegmentsPpm();
  return reply;
}

}  // namespace weft::cli
