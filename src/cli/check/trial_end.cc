#include "cli/check/trial_end.h"

#include <net/if.h>

#include <cstring>

#include "base/environment.h"
#include "base/try.h"
#include "cli/check/evidence.h"
#include "cli/net/plugin_path.h"
#include "link/bootstrap/listen_handle.h"

namespace weft::cli {
namespace {

// Enough in flight for the fastest NICs, and little enough for a crawling one to finish.
constexpr size_t kMessageBytes = size_t{256} << 10;
constexpr int kInFlight = 8;
constexpr size_t kSmallMessageBytes = 8;
// One of these at a time fits in any queue. It takes several packets even at an MTU of 9000, since TCP is slow to
// notice the loss of a lone one.
constexpr size_t kLightMessageBytes = size_t{32} << 10;
constexpr int kLightMessages = 128;
// The plugin would pack floats, and a link would seem faster than it is.
constexpr pack::Values kUnpackable = pack::Values::RandomBits;

Result<std::shared_ptr<Gpu>> startGpuFor(const Task& task, const NicInfo& nic) {
  if (task.hostMemory) return failure(Status::InvalidUsage, kHostMemoryAsked);
  if (!nic.obstacleToGpu.empty()) return failure(Status::SystemError, nic.obstacleToGpu);
  return Gpu::startNearest(nic.pciAddress, nic.device);
}

// The port in the partner's handle comes from the same range as the ports for data.
ConnectionProbe probePartner(const NicInfo& nic, const Task& task) {
  Handle handle{};
  std::memcpy(handle.data(), task.text.data(), std::min(handle.size(), task.text.size()));
  const Result<link::ListenHandle> listener = link::decodeHandle(handle);
  const std::optional<base::IpAddress> own = base::IpAddress::parse(nic.tcpAddress);
  const std::optional<base::IpAddress> partner = base::IpAddress::parse(task.partnerTcpAddress);
  if (!listener || !own || !partner) return {};
  const unsigned scope = if_nametoindex(nic.name.c_str());
  return {{*own, 0, scope}, {*partner, listener->port, scope}};
}

}  // namespace

Result<Reply> TrialEnd::listen(const Task& task, const NicInfo& nic, nccl::Logger logger) {
  nic_ = nic;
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
  // A stateful firewall lets its own host connect. That is enough for small messages, so it would pass for an MTU
  // fault.
  ConnectionProbe probe = probePartner(nic_, task);
  Result<Reply> reply = moveData(task);
  if (!reply && symptom_ != Symptom::WrongData && probe.isBlocked()) symptom_ = Symptom::OneWayFirewall;
  return reply;
}

Result<Reply> TrialEnd::moveData(const Task& task) {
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
  if (!task.partnerTcpAddress.empty()) reply.lossPpm = static_cast<uint32_t>(WEFT_TRY(measureLoss(task)) * 1e6);
  return reply;
}

// The streams may have overflowed a short queue on a sound link. So an end that has lost much measures again under a
// light load. Its partner answers with empty messages until both have had enough.
Result<double> TrialEnd::measureLoss(const Task& task) {
  WEFT_TRY(exchange(task.leads, 0));  // the partner now has all of the stream
  const SegmentCounts afterStreams = countSegments();
  const double underLoad = afterStreams.lostShareSince({});
  const bool isSuspect = underLoad >= kLossyShare;
  const Stopwatch spent;
  for (int count = 0;; ++count) {
    const bool goesOn = isSuspect && count < kLightMessages && spent.elapsed() < task.patience() / 2;
    if (WEFT_TRY(exchange(task.leads, goesOn ? kLightMessageBytes : 0)) == 0 && !goesOn) break;
  }
  return isSuspect ? countSegments().lostShareSince(afterStreams) : underLoad;
}

Result<size_t> TrialEnd::exchange(bool leads, size_t bytes) {
  if (leads) WEFT_TRY(connection_->startSend(memory_.bytes.first(bytes)));
  WEFT_TRY(connection_->startReceive(memory_.bytes.subspan(kMessageBytes, kLightMessageBytes)));
  const size_t arrived = WEFT_TRY(connection_->finishReceive());
  if (!leads) WEFT_TRY(connection_->startSend(memory_.bytes.first(bytes)));
  WEFT_TRY(connection_->finishSend());
  return arrived;
}

}  // namespace weft::cli
