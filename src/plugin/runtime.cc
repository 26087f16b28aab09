#include "plugin/runtime.h"

#include <sys/utsname.h>

#include <algorithm>
#include <thread>
#include <utility>

#include "base/settings.h"
#include "base/text.h"
#include "config.h"
#include "link/setup.h"

namespace weft::plugin {
namespace {

std::string readHostName() {
  utsname system{};
  return uname(&system) == 0 ? system.nodename : "unknown";
}

std::string describeNic(const fabric::Nic& nic) {
  const std::string address = nic.ip.family == base::IpAddress::Family::None ? "" : " " + nic.ip.text();
  return base::format("{}{} {} Mbit/s", nic.name, address, nic.speedMbps);
}

}  // namespace

Result<std::unique_ptr<Runtime>> Runtime::discover(const base::Environment& environment) {
  const Result<base::Settings> settings = base::readSettings(environment);
  if (!settings) return failure(settings.error());
  auto provider = ofi::chooseProvider(providerWishes(environment, *settings));
  if (!provider) return failure(std::move(provider.error()));
  const Plan plan = makePlan(environment, *settings, (*provider)->traits());
  return std::make_unique<Runtime>(std::move(*provider), plan, *settings);
}

Runtime::Runtime(std::unique_ptr<ofi::Provider> provider, const Plan& plan, base::Settings settings)
    : provider_(std::move(provider)),
      plan_(plan),
      settings_(std::move(settings)),
      hostName_(readHostName()),
      devices_(provider_->devices().size()) {}

std::string Runtime::summary() const {
  std::string line = base::format("version {}, libfabric {}, provider {}, protocol {}", PACKAGE_VERSION,
                                  provider_->libraryVersion(), provider_->traits().provider, nameOf(plan_.protocol));
  for (size_t index = 0; index < devices_.size(); ++index) {
    line += base::format("; device {}: {}", index, describe(provider_->devices()[index]));
  }
  return line;
}

Result<Transport*> Runtime::transport(size_t device) {
  if (devices_[device]) return &devices_[device]->transport();
  auto opened = openApart(device, link::kMaxWorkers);
  if (!opened) return failure(std::move(opened.error()));
  Result<void> served = openTransports().empty() ? background_.add(groups_) : Result<void>();
  if (served) served = background_.add((*opened)->transport());
  if (!served) return failure(std::move(served.error()));
  devices_[device] = std::move(*opened);
  return &devices_[device]->transport();
}

Result<std::unique_ptr<OpenDevice>> Runtime::openApart(size_t device, size_t mostWorkers) {
  const ofi::Device& description = provider_->devices()[device];
  const auto cannotOpen = [&](const Error& error) {
    return failure(error.status,
                   base::format("cannot open device {} ({}): {}", device, description.name, error.message));
  };
  if (stopped_) return cannotOpen({Status::InvalidUsage, "the process is exiting"});
  const size_t workers = plan_.workers.value_or(std::min(workersFor(description), mostWorkers));
  auto opened = OpenDevice::open({*provider_, plan_, hostName_, device, workers});
  if (!opened) return cannotOpen(opened.error());
  return opened;
}

void Runtime::fitToDevice(size_t device, coll::Setup& setup) const {
  setup.transport = &devices_[device]->transport();
  setup.wishes.prefersBulk = provider_->devices()[device].nics.size() > 1 || devices_[device]->hasWorkers();
}

void Runtime::release(Owner owner) {
  groups_.release(owner);
  for (Transport* transport : openTransports()) transport->release(owner);
}

bool Runtime::drain(std::chrono::milliseconds patience) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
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

size_t Runtime::workersFor(const ofi::Device& device) const {
  return plan_.workers ? *plan_.workers : host::defaultWorkerCount(presence_.measure(), device.speedMbps);
}

std::string Runtime::describe(const ofi::Device& device) const {
  std::vector<std::string> nics(device.nics.size());
  std::transform(device.nics.begin(), device.nics.end(), nics.begin(), describeNic);
  const size_t workers = workersFor(device);
  // Ranks that start later on this host will claim their share of the CPUs.
  const bool mayShrink = !plan_.workers && workers > 0;
  return base::format("{}, {}{} worker{}", base::join(nics, " + "), mayShrink ? "up to " : "", workers,
                      workers == 1 ? "" : "s");
}

std::vector<Transport*> Runtime::openTransports() const {
  std::vector<Transport*> transports;
  for (const auto& device : devices_) {
    if (device) transports.push_back(&device->transport());
  }
  return transports;
}

}  // namespace weft::plugin
