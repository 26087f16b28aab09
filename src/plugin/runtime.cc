#include "plugin/runtime.h"

#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <thread>
#include <utility>

#include "base/log.h"
#include "base/settings.h"
#include "base/text.h"
#include "base/try.h"
#include "base/version.h"
#include "link/setup.h"
#include "link/wire.h"
#include "plugin/nccl_library.h"
#include "topo/allowed.h"
#include "topo/nccl_cpu.h"
#include "topo/nccl_xml.h"

namespace weft::plugin {
namespace {

// An aggregator that a launcher has started is still no rank of the job.
stats::Identity identifyProcess(const base::Environment& environment, Role role) {
  stats::Identity identity = role == Role::Rank ? stats::identifyByLauncher(environment) : stats::Identity{};
  utsname system{};
  identity.id = host::SystemEntropy().next();
  identity.host = uname(&system) == 0 ? system.nodename : "unknown";
  identity.pid = static_cast<uint32_t>(getpid());
  identity.isAggregator = role == Role::Aggregator;
  return identity;
}

// Only the host's interfaces tell a label such as eth0:a from a slip such as eth0:eth1, so readSettings cannot.
Result<void> checkNicList(const std::string& list) {
  if (topo::NicFilter(list).firstWithBadPort().empty()) return {};
  const auto known = topo::identitiesOf(topo::readInterfaces().value_or(std::vector<topo::NetInterface>()));
  const std::string bad = topo::NicFilter(list, known).firstWithBadPort();
  if (bad.empty()) return {};
  return fail(Status::InvalidUsage,
              "WEFT_NICS is not valid: in {}, what follows the colon is neither a port number nor a label on this "
              "host. Put commas between NICs",
              base::inQuotes(bad));
}

std::string describeNic(const fabric::Nic& nic) {
  const std::string address = nic.ip.family == base::IpAddress::Family::None ? "" : " " + nic.ip.text();
  return base::format("{}{} {} Mbit/s", nic.name, address, nic.speedMbps);
}

// Only a few names, since NCCL cuts a line at 1 KiB. `weft doctor` shows all.
std::string describeStandbys(const std::vector<fabric::Nic>& standbys) {
  constexpr size_t kMostNamed = 3;
  std::vector<std::string> names;
  for (const fabric::Nic& nic : standbys) {
    if (std::ranges::count(names, nic.name) == 0) names.push_back(nic.name);
  }
  if (names.size() > kMostNamed) {
    names[kMostNamed - 1] = base::format("{} more", names.size() - (kMostNamed - 1));
    names.resize(kMostNamed);
  }
  return names.empty() ? "" : base::format(" (standby {})", base::join(names));
}

}  // namespace

Result<std::unique_ptr<Runtime>> Runtime::discover(const base::Environment& environment, Role role) {
  const base::Settings asked = WEFT_TRY(base::readSettings(environment));
  WEFT_TRY(checkNicList(asked.nics));
  for (const std::string& doubt : base::doubtfulSettings(environment, asked)) base::warn("{}", doubt);
  const std::string product = readProductName();
  ofi::Hints hints = providerHints(environment, asked);
  hints.tagsOnEfa = !asked.protocol && platformFor(product, "efa").prefersSendRecv;
  hints.efaOrdersWrites = platformFor(product, "efa").ordersWrites;
  GpuSupport gpus;
  hints.gpuVendor = gpus.vendor();
  auto provider = WEFT_TRY(ofi::chooseProvider(hints));

  const Platform platform = platformFor(product, provider->traits().provider);
  const base::Settings settings = withDefaults(asked, platform);
  const fabric::Traits& traits = provider->traits();
  const bool isRank = role == Role::Rank;
  const Plan plan = makePlan(environment, settings, traits, {gpus.vendor(), isRank && hasDefaultTuner(), isRank});
  gpus.tryOut(*provider, settings.compat);
  const std::string warning = gpus.worksAnywhere() ? warningAboutNcclProto(environment, traits) : "";
  if (!warning.empty()) base::warn("{}", warning);
  stats::Snapshot constants;
  constants.identity = identifyProcess(environment, role);
  constants.pod = stats::identifyPod(environment);
  constants.version = base::version();
  constants.libfabricVersion = provider->libraryVersion();
  constants.provider = traits.provider;
  constants.protocol = nameOf(plan.protocol);
  return std::make_unique<Runtime>(std::move(provider), plan, settings, platform, std::move(gpus),
                                   std::move(constants));
}

Runtime::Runtime(std::unique_ptr<ofi::Provider> provider, Plan plan, base::Settings settings, const Platform& platform,
                 GpuSupport gpus, stats::Snapshot constants)
    : provider_(std::move(provider)),
      plan_(std::move(plan)),
      settings_(std::move(settings)),
      platform_(platform),
      gpus_(std::move(gpus)),
      devices_(provider_->devices().size()),
      constants_(std::move(constants)),
      publisher_(constants_, [this](stats::Snapshot& into) {
        groups_.measure(into.collNet);
        oneSided_.measure(into.oneSided);
      }) {}

std::vector<topo::Branch> Runtime::layout() const { return topo::layOut(provider_->locations(), provider_->pciTree()); }

std::string Runtime::topologyCorrections(uint64_t hostHash) const {
  return topo::correctionsForNccl(provider_->locations(), provider_->pciTree(), platform_.rootBuses,
                                  topo::cpuAttributes(hostHash));
}

std::string Runtime::wireConfig() const {
  return base::format("WEFT_PROTOCOL={} over {} with an eager limit of {} and wire version {}", nameOf(plan_.protocol),
                      provider_->traits().wireFamily, plan_.eagerBytes, link::kWireVersion);
}

std::string Runtime::summary(std::string transport) const {
  if (transport.empty()) transport = base::format("provider {}, protocol {}", constants_.provider, constants_.protocol);
  std::string line =
      base::format("version {}, libfabric {}, {}", base::version(), provider_->libraryVersion(), transport);
  for (size_t index = 0; index < devices_.size(); ++index) {
    line += base::format("; device {}: {}", index, describe(provider_->devices()[index]));
  }
  if (plan_.deviceCopies > 1) line += base::format("; each shown {} times", plan_.deviceCopies);
  if (gpus_.vendor() == fabric::GpuVendor::None) line += "; host memory only, since " + gpuDirect(0).obstacle;
  return line;
}

Result<Transport*> Runtime::transport(size_t device) {
  device %= devices_.size();
  if (devices_[device]) return &devices_[device]->transport();
  auto opened = WEFT_TRY(openInstance(device, link::kMaxWorkers));
  if (openTransports().empty()) {
    WEFT_TRY(background_.add(groups_));
    WEFT_TRY(background_.add(oneSided_));
    WEFT_TRY(background_.add(publisher_));
  }
  WEFT_TRY(background_.add(opened->transport()));
  devices_[device] = std::move(opened);
  publisher_.add(device, provider_->devices()[device].name, devices_[device]->transport());
  return &devices_[device]->transport();
}

Result<std::unique_ptr<OpenDevice>> Runtime::openInstance(size_t device, size_t mostWorkers) {
  const ofi::DeviceInfo& description = provider_->devices()[device];
  const auto cannotOpen = [&](const Error& error) {
    return fail(error.status, "cannot open device {} ({}): {}", device, description.name, error.message);
  };
  if (stopped_) return cannotOpen({Status::InvalidUsage, "the process is exiting"});
  const size_t workers = plan_.workers.value_or(std::min(workersFor(description), mostWorkers));
  OpenDevice::Params params{*provider_,
                            plan_,
                            identity(),
                            device,
                            workers,
                            placementFor(device, workers),
                            gpuDirect(device),
                            cancellations_,
                            gpus_.standbysOf(device)};
  auto opened = OpenDevice::open(params);
  if (!opened && !description.standbys.empty() && params.standbys == ofi::Standbys::With) {
    const Error withStandbys = opened.error();
    params.standbys = ofi::Standbys::Without;
    opened = OpenDevice::open(params);
    if (opened) base::warn("device {} ({}) goes without standbys: {}", device, description.name, withStandbys.message);
  }
  if (!opened) return cannotOpen(opened.error());
  return opened;
}

void Runtime::fitToDevice(size_t device, coll::Setup& setup) const {
  device %= devices_.size();
  setup.transport = &devices_[device]->transport();
  setup.cancellations = cancellations_;
  setup.identity = identity();
  if (provider_->traits().closesLate) setup.closeTimeout = std::chrono::minutes(1);
  setup.join.takesGpuMemory = gpuDirect(device).works();
  setup.join.prefersBulk = provider_->devices()[device].nics.size() > 1 || devices_[device]->hasWorkers();
}

void Runtime::release(Owner owner) {
  groups_.release(owner);
  oneSided_.release(owner);
  for (Transport* transport : openTransports()) transport->release(owner);
}

bool Runtime::isDelivering() {
  const std::vector<Delivering*> all = deliverers();
  Delivery overall = Delivery::Done;
  for (Delivering* deliverer : all) overall = std::max(overall, deliverer->delivery());
  if (overall != Delivery::Stalled) return overall == Delivery::UnderWay;
  if (std::none_of(all.begin(), all.end(), std::mem_fn(&Delivering::hasUntendedRequests))) return true;
  for (Delivering* deliverer : all) deliverer->warnOfUndelivered();
  return false;
}

void Runtime::prepareToExit() {
  for (Delivering* deliverer : deliverers()) deliverer->prepareToExit();
}

std::vector<Delivering*> Runtime::deliverers() {
  const std::vector<Transport*> transports = openTransports();
  std::vector<Delivering*> all(transports.begin(), transports.end());
  all.push_back(&groups_);
  return all;
}

bool Runtime::drain(std::chrono::milliseconds timeout) {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  const std::vector<Transport*> transports = openTransports();
  while (!groups_.drained() || !std::all_of(transports.begin(), transports.end(), std::mem_fn(&Transport::drained))) {
    if (std::chrono::steady_clock::now() >= deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));  // the background thread does the work
  }
  return true;
}

bool Runtime::inUse() {
  const std::vector<Transport*> transports = openTransports();
  return groups_.inUse() || std::any_of(transports.begin(), transports.end(), std::mem_fn(&Transport::inUse));
}

void Runtime::stopThreads() {
  stopped_ = true;
  background_.stop();
  for (const auto& device : devices_) {
    if (device) device->stopWorkers();
  }
}

size_t Runtime::workersFor(const ofi::DeviceInfo& device) const {
  return plan_.workers ? *plan_.workers : host::defaultWorkerCount(presence_.measure(), device.speedMbps);
}

host::NumaPlacement Runtime::placementFor(size_t device, size_t workers) const {
  const topo::PciTree& tree = provider_->pciTree();
  const std::span<const topo::DeviceLocation> all = provider_->locations();
  const int node = topo::commonNumaNode(all[device].nics, tree);
  const auto cpus = tree.cpusByNumaNode.find(node);
  if (cpus == tree.cpusByNumaNode.end() || tree.cpusByNumaNode.size() < 2) return {};

  // Assume that the ranks are spread evenly over the devices.
  const auto onNode = [&](const topo::DeviceLocation& other) { return topo::commonNumaNode(other.nics, tree) == node; };
  const auto neighbours = static_cast<size_t>(std::count_if(all.begin(), all.end(), onNode));
  const size_t ranks = (presence_.measure().ranksWithMask * neighbours + all.size() - 1) / all.size();
  return {node, workerCpus(host::allowedAmong(cpus->second), workers, ranks)};
}

std::string Runtime::describe(const ofi::DeviceInfo& device) const {
  std::vector<std::string> nics(device.nics.size());
  std::transform(device.nics.begin(), device.nics.end(), nics.begin(), describeNic);
  const size_t workers = workersFor(device);
  // Ranks that start later on this host will claim their share of the CPUs.
  const bool mayShrink = !plan_.workers && workers > 0;
  return base::format("{}{}, {}{} worker{}", base::join(nics, " + "), describeStandbys(device.standbys),
                      mayShrink ? "up to " : "", workers, workers == 1 ? "" : "s");
}

std::vector<Transport*> Runtime::openTransports() const {
  std::vector<Transport*> transports;
  for (const auto& device : devices_) {
    if (device) transports.push_back(&device->transport());
  }
  return transports;
}

}  // namespace weft::plugin
