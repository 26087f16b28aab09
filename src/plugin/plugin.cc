#include "plugin/plugin.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <thread>
#include <utility>

#include "base/log.h"
#include "base/settings.h"
#include "base/try.h"
#include "coll/gain.h"
#include "host/descriptor.h"
#include "plugin/collnet.h"
#include "plugin/collnet_trial.h"
#include "plugin/nccl_proto.h"
#include "plugin/network_name.h"
#include "plugin/runtime.h"
#include "topo/nccl_cpu.h"

namespace weft::plugin {
namespace {

using namespace std::chrono_literals;

// How long peers get to acknowledge that comms have closed. Data has its own, earlier wait: see awaitDelivery.
constexpr auto kLingerAtFinalize = 200ms;
constexpr auto kLingerAtExit = 500ms;
// An exit stops waiting once the exit thread has been stuck, probably on a lock, for this long.
constexpr auto kGiveUpAtExit = 1500ms;
constexpr auto kPauseWhileWaiting = 200us;

std::atomic<Plugin*> newestPlugin{nullptr};

// Whether this thread has called getProperties since its last init. NCCL creates a communicator on one thread, and asks
// only the network that it chose about its devices. So this tells the tuner whether the communicator uses Weft, even
// with releases of NCCL that call init only once, or also for plugins that they do not choose.
thread_local bool describedDevices = false;

// NCCL cuts a line at 1 KiB, which a host with many NICs exceeds.
void logInPieces(std::string_view line) {
  constexpr size_t kLongest = 800;
  constexpr std::string_view kSeparator = "; ";
  while (line.size() > kLongest) {
    const size_t end = line.rfind(kSeparator, kLongest);
    if (end == std::string_view::npos) break;
    base::info("{}", line.substr(0, end));
    line.remove_prefix(end + kSeparator.size());
  }
  base::info("{}", line);
}

// Failing connect is the one verdict that also reaches the ranks of a node that are not in the group.
Status declineUnlessFaster(coll::CollCommImpl& comm) {
  const uint32_t nodes = comm.setup().self.ranks;
  if (const size_t aggregators = comm.firstAggregators(); !coll::fractionOfRingTime(nodes, aggregators)) {
    return base::report(Status::InvalidUsage,
                        "collnet is not used: with {} aggregators (WEFT_AGGREGATORS) that have memory to spare, a ring "
                        "is as fast on {} nodes. A gain takes 3 or more nodes, and about an aggregator for each. To "
                        "have it anyway, name it in NCCL_ALGO",
                        aggregators, nodes);
  }
  const Result<TrialRates> rates = timeAgainstRing(comm, comm.setup());
  if (!rates) return base::report(rates.error().status, "collnet is not used: {}", rates.error().message);
  const std::string figures = base::format("the aggregators all-reduce {:.3g} Gbit/s, and a ring about {:.3g}",
                                           rates->aggregators * 8e-9, rates->ring * 8e-9);
  if (!rates->aggregatorsWin()) {
    return base::report(
        Status::InvalidUsage,
        "collnet is not used: {}. Likely cause: their links are slower than the ranks', or CPUs and not "
        "links are the limit. To have it anyway, name it in NCCL_ALGO",
        figures);
  }
  base::info("collnet: {}", figures);
  comm.forgetCalls();
  return Status::Ok;
}

}  // namespace

Plugin::Plugin(const Plugin* parent) : forkDepth_(host::forkDepth()), parent_(parent) {}

Plugin::~Plugin() = default;

Plugin& Plugin::instance() {
  // Lock-free, since a lock that another thread held at a fork would stay held in the child.
  Plugin* newest = newestPlugin.load(std::memory_order_acquire);
  if (newest != nullptr && newest->forkDepth_ == host::forkDepth()) return *newest;
  std::unique_ptr<Plugin> fresh(new Plugin(newest));
  return newestPlugin.compare_exchange_strong(newest, fresh.get()) ? *fresh.release() : *newest;
}

Status Plugin::initPermanently(const NcclLibrary& nccl) {
  const std::scoped_lock lock(mutex_);
  return startPermanently(nccl);
}

Status Plugin::init(const NcclLibrary& nccl, uint64_t commId, Owner& owner) {
  const std::scoped_lock lock(mutex_);
  describedDevices = false;
  owner = nullptr;
  WEFT_TRY(start(nccl));
  owner = &owners_.emplace_back(Communicator{commId});
  return Status::Ok;
}

// NCCL starts its net plugin first. If that was another, nothing of the communicator's is changed here.
Status Plugin::initOneSided(const NcclLibrary& nccl, Owner& owner) {
  const std::scoped_lock lock(mutex_);
  owner = nullptr;
  const base::Environment environment = base::currentEnvironment();
  const Result<base::Settings> settings = base::readSettings(environment);
  if (!settings) return settings.error().status;  // the net plugin's init has said why
  const bool mayServe = settings->oneSided == true || (runtime_ && chosen_);
  if (!runtime_ && mayServe) WEFT_TRY(startRuntime(environment));
  const std::optional<std::string> obstacle =
      mayServe ? whyNoOneSided(settings->oneSided, nccl.release, runtime_->gpuDriver()) : "Weft is not the network";
  if (obstacle) {
    if (!std::exchange(hasDeclinedOneSided_, true)) {
      base::writeLog(settings->oneSided == true ? base::LogLevel::Warn : base::LogLevel::Info,
                     "GIN and host RMA are not offered: " + *obstacle);
    }
    return Status::InvalidUsage;
  }
  // Those kernels make many small puts, and each costs a copy here: a reduce-scatter took 25 times as long.
  if (settings->oneSided && !runtime_->hasGpuDirect() &&
      base::lookUp(environment, "NCCL_SYM_GIN_KERNELS_ENABLE").empty()) {
    base::setVariable("NCCL_SYM_GIN_KERNELS_ENABLE", "0");
    base::info("set NCCL_SYM_GIN_KERNELS_ENABLE=0, so that collectives do not go through staged windows");
  }
  owner = &owners_.emplace_back();
  return Status::Ok;
}

void Plugin::finalize(Owner owner) {
  const std::scoped_lock lock(mutex_);
  const bool known = owners_.remove_if([&](const Communicator& candidate) { return &candidate == owner; }) > 0;
  if (!known || exiting_) return;  // during an exit, libfabric may already have shut down
  runtime_->release(owner);
  if (pinned_ || !owners_.empty()) return;
  if (runtime_->drain(kLingerAtFinalize) && !runtime_->inUse()) runtime_.reset();
}

TunerPlan Plugin::tunerPlanFor(std::optional<uint64_t> commId, Spread spread) {
  const bool described = std::exchange(describedDevices, false);
  const std::scoped_lock lock(mutex_);
  if (!runtime_ || !chosen_) return {};
  const auto isIt = [&](const Communicator& candidate) { return commId && candidate.id == commId; };
  const bool known = std::any_of(owners_.begin(), owners_.end(), isIt);
  TunerPlan plan;
  const bool initialised = known && (described || !nccl_.initsUnchosenPlugins());
  if (initialised) {
    plan = runtime_->plan().tuner;
  } else if (described) {
    plan.protocols = safeOn(runtime_->provider().traits());
  }
  if ((initialised || described) && !asksForCollNet_) {
    // A node's ranks must agree, though only some are in a CollNet group. So the others rely on connect to have failed
    // unless it gains. Under a caller of unknown release it does not fail, and they can go only by the settings.
    plan.aggregators = nccl_.release ? spread.nodes : aggregatorsToUse(runtime_->settings());
    for (const Communicator& each : owners_) {
      if (spread.ranks == spread.nodes && isIt(each) && each.aggregators) plan.aggregators = each.aggregators;
    }
  }
  if (nccl_.prefersNegativeCosts()) plan.disabledCost = 1e30F;
  return plan;
}

Status Plugin::countDevices(int& count) {
  const std::scoped_lock lock(mutex_);
  WEFT_TRY(requireRuntime());
  count = static_cast<int>(runtime_->deviceCount());
  return Status::Ok;
}

Status Plugin::describeDevice(int device, DeviceProperties& properties) {
  const std::scoped_lock lock(mutex_);
  WEFT_TRY(requireDevice(device));
  const std::span<const ofi::DeviceInfo> devices = runtime_->provider().devices();
  const ofi::DeviceInfo& found = devices[static_cast<size_t>(device) % devices.size()];
  // Copies need their own name and guid: NCCL merges devices of one name, and those of one guid share bandwidth.
  const size_t copy = static_cast<size_t>(device) / devices.size();
  const std::string name = copy == 0 ? found.name : base::format("{}#{}", found.name, copy);
  const fabric::GpuDirect& gpuDirect = runtime_->gpuDirect(static_cast<size_t>(device));
  properties = {
      .name = intern(name),
      .pciPath = found.pciPath.empty() ? nullptr : intern(found.pciPath),
      // NCCL merges the views of a host's ranks, so this must not depend on which devices a rank sees.
      .guid = std::hash<std::string>()(runtime_->hostName() + "/" + name),
      .speedMbps = found.speedMbps,
      .latencyMicroseconds = runtime_->plan().latencyMicroseconds,
      .takesGpuPointers = gpuDirect.byPointer,
      .takesDmaBufs = gpuDirect.byDmaBuf,
  };
  return Status::Ok;
}

void Plugin::noteNetworkInUse() { describedDevices = true; }

Status Plugin::openDevice(int device, Transport*& transport) {
  const std::scoped_lock lock(mutex_);
  WEFT_TRY(requireDevice(device));
  const Result<Transport*> opened = runtime_->transport(static_cast<size_t>(device));
  if (!opened) return base::report(opened.error());
  transport = *opened;
  return Status::Ok;
}

void Plugin::awaitDelivery() {
  while (isDelivering()) std::this_thread::sleep_for(kPauseWhileWaiting);
}

// After shutDownAtExit, libfabric may already have shut down.
bool Plugin::isDelivering() {
  const std::scoped_lock lock(mutex_);
  return runtime_ && !shutDown_ && runtime_->isDelivering();
}

Status Plugin::openCollListener(Owner owner, int device, coll::CollListener*& listener) {
  Transport* transport = nullptr;
  WEFT_TRY(openDevice(device, transport));
  const std::scoped_lock lock(mutex_);
  const Result<coll::CollListener*> made = runtime_->groups().listen(owner, static_cast<size_t>(device), *transport);
  if (!made) return base::report(made.error());
  listener = *made;
  return Status::Ok;
}

void Plugin::closeCollListener(coll::CollListener& listener) {
  const std::scoped_lock lock(mutex_);
  if (runtime_) runtime_->groups().close(listener);
}

// Other communicators go on meanwhile, so the lock is held only briefly. The listener keeps the runtime alive.
Status Plugin::join(coll::CollListener& listener, std::span<const coll::CollHandle> handles, uint32_t rank,
                    CollComm*& comm) {
  std::unique_lock lock(mutex_);
  WEFT_TRY(requireRuntime());
  Runtime& runtime = *runtime_;
  lock.unlock();
  coll::Setup setup = planGroup(runtime.settings());
  lock.lock();
  runtime.fitToDevice(listener.device(), setup);
  // A caller of unknown release may not be NCCL at all.
  const bool mustNotSlowDown = nccl_.release && !asksForCollNet_;
  setup.join.lacksTuner = mustNotSlowDown && !tunerServes();
  setup.join.wantsTrial = mustNotSlowDown;
  const Result<coll::CollCommImpl*> member = runtime.groups().join(listener, std::move(setup), handles, rank);
  lock.unlock();
  if (!member) return base::report(member.error().status, "collnet is not used: {}", member.error().message);

  const auto close = [](coll::CollCommImpl* unwanted) { unwanted->close(); };
  std::unique_ptr<coll::CollCommImpl, decltype(close)> forming(*member);
  bool formed = false;
  Status status = Status::Ok;
  while ((status = forming->form(formed)) == Status::Ok && !formed) std::this_thread::sleep_for(kPauseWhileWaiting);
  if (!formed) return status;
  const size_t aggregators = forming->firstAggregators();
  if (mustNotSlowDown) WEFT_TRY(declineUnlessFaster(*forming));
  forming->handOut();
  lock.lock();
  for (Communicator& each : owners_) {
    if (&each == listener.owner()) each.aggregators = std::min(aggregators, each.aggregators.value_or(aggregators));
  }
  comm = forming.release();
  return Status::Ok;
}

Status Plugin::listenOneSided(Owner owner, int device, Handle& handle, OneSided::GroupListener*& listener) {
  Transport* transport = nullptr;
  WEFT_TRY(openDevice(device, transport));
  const std::scoped_lock lock(mutex_);
  const fabric::GpuDirect& gpuDirect = runtime_->gpuDirect(static_cast<size_t>(device));
  rma::Setup setup;
  setup.transport = transport;
  setup.timeout = runtime_->plan().peerTimeout;
  setup.takesGpuPointers = gpuDirect.byPointer;
  setup.takesDmaBufs = gpuDirect.byDmaBuf;
  return runtime_->oneSided().listen(owner, std::move(setup), handle, listener);
}

OneSided& Plugin::oneSided() {
  const std::scoped_lock lock(mutex_);
  return runtime_->oneSided();
}

Status Plugin::start(const NcclLibrary& nccl) {
  base::Environment environment = base::currentEnvironment();
  if (base::lookUp(environment, "NCCL_PROTO") == ourNcclProto_) environment.erase("NCCL_PROTO");
  nccl_ = nccl;
  // Before 2.28.7, NCCL starts the plugin even if it will not use it.
  chosen_ = !asksForAnotherNetwork(base::lookUp(environment, "NCCL_NET"));
  asksForCollNet_ = asksForCollNet(base::lookUp(environment, "NCCL_ALGO"));
  if (!runtime_) WEFT_TRY(startRuntime(environment));
  servesRccl_ = nccl.isRccl || runtime_->gpuVendor() == fabric::GpuVendor::Amd;
  if (chosen_) restrictProtocols(environment);
  return Status::Ok;
}

Status Plugin::startPermanently(const NcclLibrary& nccl) {
  WEFT_TRY(start(nccl));
  pinned_ = true;
  return Status::Ok;
}

Status Plugin::startRuntime(const base::Environment& environment) {
  if (exiting_) return base::report(Status::InvalidUsage, "cannot start: the process is exiting");
  for (const std::string& warning : base::misspeltSettings(environment)) base::warn("{}", warning);
  for (const std::string& remark : base::ignoredCompatSettings(environment)) base::info("{}", remark);
  auto runtime = Runtime::discover(environment);
  // Even after a failure, since a later communicator may try again.
  if (chosen_ && nccl_.forgetsPlugins() && !std::exchange(hasDefaultName_, true)) answerToDefaultName(nccl_);
  if (!runtime) return base::report(runtime.error());
  runtime_ = std::move(*runtime);

  // Registered after libfabric has loaded, so it runs before libfabric's own clean-up. A forked child inherits it.
  static std::atomic_flag exitHandled;
  if (!exitHandled.test_and_set()) std::atexit(atExit);

  logInPieces(runtime_->summary());
  if (chosen_) adviseNccl(environment);
  return Status::Ok;
}

void Plugin::adviseNccl(const base::Environment& environment) {
  std::vector<std::string> assignments;
  for (const auto& [name, value] : missingVariables(runtime_->platform(), environment)) {
    base::setVariable(name, value);
    assignments.push_back(base::format("{}={}", name, value));
  }
  if (!assignments.empty()) base::info("set {}, as suits this kind of instance", base::join(assignments));
  const uint64_t hostHash = topo::hostHash(topo::hostIdentity(environment, runtime_->hostName()), nccl_.netAbi);
  const std::string remark = topologyFile_.publish(runtime_->topologyCorrections(hostHash));
  if (!remark.empty()) base::info("{}", remark);
}

// Keeps NCCL off unsafe protocols by setting NCCL_PROTO, which NCCL reads for each communicator. That also slows
// communicators within a host, so it is done only where Weft's tuner cannot do the job.
void Plugin::restrictProtocols(const base::Environment& environment) {
  const std::string value = valueAllowing(safeOn(runtime_->provider().traits()));
  if (tunerServes() || value.empty() || !base::lookUp(environment, "NCCL_PROTO").empty()) return;
  base::setVariable("NCCL_PROTO", value);
  if (std::exchange(ourNcclProto_, value) != value) {
    base::info("set NCCL_PROTO={}, since this NCCL does not use Weft's tuner", value);
  }
}

// Under RCCL the tuner is not relied on, as its use of tuners is not known well enough.
bool Plugin::tunerServes() const { return nccl_.takesOurTuner() && runtime_->plan().tuner.isChosen && !servesRccl_; }

Status Plugin::requireRuntime() {
  if (runtime_) return Status::Ok;
  // A forked child may skip init if an ancestor called it, but it needs a runtime of its own.
  for (const Plugin* ancestor = parent_; ancestor != nullptr; ancestor = ancestor->parent_) {
    if (ancestor->runtime_) return startPermanently(ancestor->nccl_);
  }
  return base::report(Status::InvalidUsage,
                      "the plugin is not initialised: init has failed, was never called, or was undone by finalize");
}

Status Plugin::requireDevice(int device) {
  WEFT_TRY(requireRuntime());
  const size_t count = runtime_->deviceCount();
  if (device >= 0 && static_cast<size_t>(device) < count) return Status::Ok;
  return base::report(Status::InvalidArgument, "there is no device {}: the devices are 0 to {}", device, count - 1);
}

const char* Plugin::intern(const std::string& text) { return internedStrings_.insert(text).first->c_str(); }

// The shutdown runs on another thread, with a timeout. exit() may have been called by a signal handler that interrupted
// this thread while it held one of Weft's locks, and then taking that lock here would hang.
void Plugin::atExit() try {
  Plugin& plugin = *newestPlugin.load();
  if (plugin.forkDepth_ != host::forkDepth()) return;
  if (!plugin.exitThread_.start("weft-exit", [&plugin] { plugin.shutDownAtExit(); })) plugin.shutDownAtExit();
  uint64_t steps = 0;
  auto steppedAt = std::chrono::steady_clock::now();
  while (!plugin.shutDown_ && std::chrono::steady_clock::now() - steppedAt < kGiveUpAtExit) {
    std::this_thread::sleep_for(kPauseWhileWaiting);
    if (const uint64_t seen = plugin.exitSteps_; std::exchange(steps, seen) != seen)
      steppedAt = std::chrono::steady_clock::now();
  }
  if (plugin.shutDown_) plugin.exitThread_.join();
} catch (const std::bad_alloc&) {
  // The process is ending either way.
}

void Plugin::shutDownAtExit() {
  const std::scoped_lock lock(mutex_);
  exiting_ = true;
  host::ExceptionBarrier().run([&] {
    if (!runtime_) return;
    runtime_->prepareToExit();
    for (; runtime_->isDelivering(); ++exitSteps_) std::this_thread::sleep_for(kPauseWhileWaiting);
    runtime_->drain(kLingerAtExit);
  });
  if (runtime_) runtime_->stopThreads();
  shutDown_ = true;
}

}  // namespace weft::plugin
