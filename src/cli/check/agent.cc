#include "cli/check/agent.h"

#include <algorithm>
#include <set>

#include "base/environment.h"
#include "base/try.h"
#include "cli/bench/pair.h"
#include "cli/console.h"
#include "cli/environment.h"
#include "cli/net/plugin_log.h"
#include "cli/net/plugin_path.h"
#include "plugin/runtime.h"
#include "topo/interfaces.h"

namespace weft::cli {
namespace {

// Enough in flight for the fastest NICs, and little enough for a crawling one to finish.
constexpr size_t kMessageBytes = size_t{256} << 10;
constexpr int kInFlight = 8;

std::string subnetOf(const fabric::Nic& nic) {
  if (nic.ip.family == base::IpAddress::Family::None) return {};
  base::IpAddress network = nic.ip;
  for (size_t bit = nic.prefixBits; bit < network.bytes.size() * 8; ++bit) {
    network.bytes[bit / 8] &= static_cast<uint8_t>(~(0x80U >> bit % 8));
  }
  return base::format("{}/{}", network.text(), nic.prefixBits);
}

// The address that leads to the other host may have a label of its own.
std::string filterForInterface(const std::string& name) {
  std::string list = "=" + name;
  for (const topo::NetInterface& interface : topo::readInterfaces().value_or(std::vector<topo::NetInterface>())) {
    for (const topo::InterfaceAddress& address : interface.addresses) {
      if (interface.name == name && !address.label.empty()) list += "," + address.label;
    }
  }
  return list;
}

// An adapter's name stands for all of its ports, and its address for the one that the job would use.
std::string filterForAdapter(const fabric::Nic& nic, std::span<const ofi::DeviceInfo> devices) {
  std::ptrdiff_t withAddress = 0;
  for (const ofi::DeviceInfo& device : devices)
    withAddress += std::ranges::count(device.nics, nic.ip, &fabric::Nic::ip);
  const bool hasOwn = nic.ip.family != base::IpAddress::Family::None && !nic.ip.isLinkLocal() && withAddress == 1;
  return hasOwn ? nic.ip.text() : "=" + nic.name;
}

Result<std::shared_ptr<Gpu>> startGpuFor(const Task& task, const NicInfo& nic) {
  if (task.hostMemory) return failure(Status::InvalidUsage, kHostMemoryAsked);
  if (!nic.obstacleToGpu.empty()) return failure(Status::SystemError, nic.obstacleToGpu);
  return Gpu::startNearest(nic.pciAddress, nic.device);
}

// With a GPU, as in a job, since a provider may offer other NICs then.
Result<Reply> listNics(const Task& task) {
  const Result<std::shared_ptr<Gpu>> gpu = startGpuFor(task, {});
  const auto runtime = WEFT_TRY(plugin::Runtime::discover(base::currentEnvironment()));
  const ofi::Provider& provider = runtime->provider();
  const bool overSockets = provider.traits().cpuCopies;
  Reply reply;
  std::set<std::string> seen;
  for (uint32_t device = 0; device < provider.devices().size(); ++device) {
    const std::vector<fabric::Nic>& nics = provider.devices()[device].nics;
    for (size_t place = 0; place < nics.size(); ++place) {
      const fabric::Nic& nic = nics[place];
      if (reply.nics.size() == Reply::kMaxNics || !seen.insert(nic.name).second) continue;
      reply.nics.push(NicInfo{nic.name, subnetOf(nic), nic.speedMbps,
                              overSockets ? filterForInterface(nic.name) : filterForAdapter(nic, provider.devices()),
                              provider.locations()[device].nics[place], device,
                              gpu && overSockets ? provider.gpuObstacle() : ""});
    }
  }
  return reply;
}

// One host's end of a trial. The plugin is given only the NIC under test, or it would fail over to another.
class TrialEnd {
 public:
  Result<Reply> listen(const Task& task, const NicInfo& nic, bool verbose) {
    base::setVariable("WEFT_NICS", nic.filter);
    const Result<std::shared_ptr<Gpu>> gpu = startGpuFor(task, nic);
    const std::string path = WEFT_TRY(findOwnPlugin());
    plugin_ = WEFT_TRY(
        NetPlugin::load(path, makePluginLogger(hostName(), verbose ? PluginLog::WarningsAndInfo : PluginLog::Nothing)));
    const DeviceInfo device = WEFT_TRY(plugin_->device(0));
    // An RDMA NIC that does not open must not pass because tcp works on its address.
    if (device.name != nic.name) return fail(Status::SystemError, "the plugin took {} in its place", device.name);

    const std::string obstacle = gpu ? obstacleToGpuMemory(device.pointerSupport) : gpu.error().message;
    const size_t size = Pair::memoryNeeded(kMessageBytes, {kInFlight});
    memory_ =
        WEFT_TRY(obstacle.empty() ? Memory::allocateOn(*gpu, size, device.pointerSupport) : Memory::allocate(size));
    connection_ = std::make_unique<Connection>(*plugin_, Deadline(task.patience(), "--patience"), memory_);
    const ListenHandle handle = WEFT_TRY(connection_->listen(0));
    return Reply{.handle = {handle.data(), handle.size()}, .memory = memory_.use(obstacle)};
  }

  Result<Reply> run(const Task& task) {
    ListenHandle peer{};
    task.text.copy(peer.data(), peer.size());
    WEFT_TRY(connection_->connect(0, peer));
    Reply reply;
    for (const bool firstHalf : {true, false}) {
      Pair pair(*connection_, memory_, {kInFlight, task.time(), task.marks}, firstHalf == task.leads,
                task.seed + (firstHalf ? 0 : 1));
      const Pair::Measurement gbit = WEFT_TRY(pair.bandwidth(kMessageBytes));
      if (gbit) reply.bitsPerSecond = static_cast<uint64_t>(*gbit * 1e9);
    }
    return reply;
  }

 private:
  std::unique_ptr<NetPlugin> plugin_;
  Memory memory_;
  std::unique_ptr<Connection> connection_;
};

// The plugin's own warning says more than the code that it returned.
std::string encodedReply(const Result<Reply>& result) {
  if (result) return encoded(*result);
  const std::string warning = lastPluginWarning();
  return encoded(Reply{.error = result.error().message + (warning.empty() ? "" : " (" + warning + ")")});
}

// The child process. It performs a ListNics, or a Listen and then the Run that comes from `parent`.
Result<void> childMain(const Task& first, const NicInfo& nic, MessageSocket& parent, bool verbose) {
  if (first.kind == Task::Kind::ListNics) {
    if (verbose) showLog(true);
    parent.send(kDataFrame, encodedReply(listNics(first)));
    return {};
  }
  TrialEnd end;
  parent.send(kDataFrame, encodedReply(end.listen(first, nic, verbose)));
  const std::optional<Task> second = decoded<Task>(parent.await(2 * first.limit() + kReplyMargin));
  if (!second) return {};
  const Result<Reply> result = end.run(*second);
  parent.send(kDataFrame, encodedReply(result));
  if (!result && result.error().message.starts_with("wrong data")) return {};  // so the other host need not time out
  parent.await(2 * first.limit() + kReplyMargin);  // keeps the comms open for the other host, until it is killed
  return {};
}

}  // namespace

Reply Agent::perform(const Task& task) {
  if (task.kind != Task::Kind::Run) child_.reset();
  if (task.kind == Task::Kind::Heartbeat) return {};
  Result<Reply> reply = askChild(task);
  if (!reply) reply = Reply{.error = reply.error().message};
  reply->host = hostName();
  for (const NicInfo& nic : reply->nics) nics_[nic.name] = nic;
  return *std::move(reply);
}

Result<void> Agent::serve(MessageSocket& rankZero, Seconds timeout) {
  for (Seconds limit = timeout + kReplyMargin;;) {
    const std::optional<Task> task = decoded<Task>(rankZero.await(limit));
    if (!task) {
      return fail(Status::RemoteError, "rank 0 {}",
                  rankZero.end() ? "is gone, or has given this rank up" : "has gone silent: it is stuck or cut off");
    }
    if (task->kind == Task::Kind::Finish) {
      if (task->text.empty()) return {};
      return failure(Status::RemoteError, base::printable(task->text));
    }
    rankZero.send(kDataFrame, encoded(perform(*task)));
    limit = task->limit() + kReplyMargin + timeout;
  }
}

Result<Reply> Agent::askChild(const Task& task) {
  if (task.kind != Task::Kind::Run) {
    child_ = WEFT_TRY(ChildProcess::start(
        [&](MessageSocket& parent) { return childMain(task, nics_[task.text], parent, verbose_); }));
  }
  if (!child_) return fail(Status::InvalidUsage, "it was told to run a trial without listening first");
  if (task.kind == Task::Kind::Run) child_->socket.send(kDataFrame, encoded(task));
  if (std::optional<Reply> reply = decoded<Reply>(child_->socket.await(task.limit()))) return *std::move(reply);
  if (child_->socket.end()) return fail(Status::SystemError, "the process that used the NIC crashed");
  return fail(Status::SystemError, "it did not finish within {:g} s (see --patience)", task.limit().count());
}

}  // namespace weft::cli
