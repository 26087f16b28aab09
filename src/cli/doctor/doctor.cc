#include "cli/doctor/doctor.h"

#include <sys/stat.h>
#include <unistd.h>

#include <array>

#include "base/log.h"
#include "base/try.h"
#include "cli/console.h"
#include "cli/doctor/nccl_view.h"
#include "cli/doctor/needs.h"
#include "cli/doctor/one_sided.h"
#include "cli/doctor/pitfalls.h"
#include "cli/doctor/unused_nics.h"
#include "cli/environment.h"
#include "cli/json.h"
#include "cli/nccl_conf.h"
#include "cli/net/gpu.h"
#include "gpu/driver.h"
#include "plugin/runtime.h"

namespace weft::cli {
namespace {

// Splits a message of the library into the problem and its fix. The fix, if there is one, is the last sentence. Only
// the reasons why other providers were not used ("; each of ...") may follow it.
Problem problemFrom(bool fatal, const std::string& text) {
  constexpr std::array<std::string_view, 10> kAdvice{"Bring ", "Change ", "Check ", "Install ", "Put ",
                                                     "Raise ", "Run ",    "Set ",   "Unset ",   "Use "};
  const size_t stop = text.rfind(". ");
  const size_t others = stop == std::string::npos ? stop : std::min(text.find("; each of ", stop), text.size());
  const std::string last = stop == std::string::npos ? "" : text.substr(stop + 2, others - stop - 2);
  if (std::any_of(kAdvice.begin(), kAdvice.end(), [&](std::string_view verb) { return last.starts_with(verb); })) {
    return {fatal, text.substr(0, stop) + text.substr(others), last};
  }
  return {fatal, text, "mend the cause that is named; FI_LOG_LEVEL=warn shows what libfabric has to say of it"};
}

std::string remarkOn(const fabric::Nic& nic) {
  if (nic.role == fabric::NicRole::Neighbour) return "of another device";
  constexpr std::array kByKind{"", "the host's address", "virtual", "a tunnel", "a last resort"};
  return nic.ip.isLoopback() ? "" : kByKind.at(static_cast<size_t>(nic.kind));
}

DoctorReport::Nic describeNic(const fabric::Nic& nic, const std::string& pciAddress) {
  const bool hasIp = nic.ip.family != base::IpAddress::Family::None;
  return {nic.name, hasIp ? base::format("{}/{}", nic.ip.text(), nic.prefixBits) : "", pciAddress, nic.speedMbps,
          remarkOn(nic)};
}

DoctorReport::Device describeDevice(const plugin::Runtime& runtime, size_t index, bool hasGpu) {
  const ofi::DeviceInfo& found = runtime.provider().devices()[index];
  DoctorReport::Device device{found.name, found.speedMbps};
  for (const fabric::Nic& nic : found.nics) {
    device.nics.push_back(describeNic(nic, runtime.provider().locations()[index].nics[device.nics.size()]));
  }
  for (const fabric::Nic& nic : found.standbys) device.standbys.push_back(describeNic(nic, ""));
  const fabric::GpuDirect& direct = runtime.gpuDirect(index);
  const std::string obstacle = hasGpu ? direct.obstacle : kNoGpu;
  device.gpuDirect = {direct.works(), direct.works() ? "" : obstacle};
  device.dmaBuf = {direct.byDmaBuf, direct.byDmaBuf ? "" : obstacle};
  return device;
}

// GPUDirect and dma-buf count as working on the host only if they work on every device.
void describeDevices(const plugin::Runtime& runtime, bool hasGpu, DoctorReport& report) {
  report.provider = runtime.provider().traits().provider;
  report.overSockets = runtime.provider().traits().cpuCopies;
  report.protocol = nameOf(runtime.plan().protocol);
  report.layout = runtime.layout();
  report.gpuDirect = report.dmaBuf = {true};
  for (size_t index = 0; index < runtime.provider().devices().size(); ++index) {
    DoctorReport::Device& device = report.devices.emplace_back(describeDevice(runtime, index, hasGpu));
    if (report.gpuDirect.works) report.gpuDirect = device.gpuDirect;
    if (report.dmaBuf.works) report.dmaBuf = device.dmaBuf;
  }
}

// Goes as far as a rank would before it connects, and returns its wire configuration.
Result<std::string> tryStart(const base::Environment& environment, DoctorReport& report) {
  const bool hasGpu = gpu::startFirstGpu();
  const auto runtime = WEFT_TRY(plugin::Runtime::discover(environment));
  describeDevices(*runtime, hasGpu, report);
  const std::vector<fabric::Nic>& listensOn = runtime->provider().devices().front().bootstrapInterfaces;
  if (!listensOn.empty()) tryPorts(runtime->plan().bootstrapPorts, listensOn.front(), report);
  WEFT_TRY(runtime->transport(0));
  examineOneSided(environment, runtime->settings(), runtime->gpuDriver(), report);
  return runtime->wireConfig();
}

void examinePlugin(const base::Environment& environment, DoctorReport& report) {
  const Result<base::Settings> settings = base::readSettings(environment);
  report.gpuDirect = report.dmaBuf = report.gin = report.hostRma = {false, "the plugin cannot start"};
  keepWarnings();
  const Result<std::string> started = tryStart(environment, report);
  base::setLogSink(nullptr);
  for (const std::string& line : keptWarnings()) report.problems.push_back(problemFrom(false, line));
  if (!settings) {
    report.problems.push_back(
        {true, settings.error().message, "correct or unset it; `weft settings` explains them all"});
  } else if (!started) {
    report.problems.push_back(problemFrom(true, started.error().message));
  }

  const ofi::Hints hints = plugin::providerHints(environment, settings.value_or(base::Settings()));
  if (auto providers = ofi::reportProviders(hints, report.provider)) report.libfabric = *std::move(providers);
  if (const auto interfaces = topo::readInterfaces(); interfaces && settings) {
    if (started) examineNics(*interfaces, report);
    examineUnusedNics(*interfaces, topo::RdmaSysfs(), hints, report);
  }
  examineLimits(report);
  examineLibfabric(report);
  if (settings) tryCollNet(environment, *settings, started.value_or(""), report);
}

// As on a terminal, or after 2>&1.
bool outputsAreOne() {
  struct stat out {};
  struct stat err {};
  return fstat(STDOUT_FILENO, &out) == 0 && fstat(STDERR_FILENO, &err) == 0 && out.st_dev == err.st_dev &&
         out.st_ino == err.st_ino;
}

}  // namespace

Result<void> run(const DoctorOptions& options) {
  const NcclConf conf = applyNcclConf();
  const base::Environment environment = base::currentEnvironment();
  DoctorReport report;
  report.host = hostName();
  for (const auto& [message, fix] : conf.warnings) report.warn(message, fix);
  examineLoading(environment, report);
  examineSettings(environment, report);
  examinePlugin(environment, report);
  std::stable_partition(report.problems.begin(), report.problems.end(), [](const Problem& it) { return !it.fatal; });

  WEFT_TRY(printLine(options.json ? toJson(report) : textOf(report)));
  if (report.canStart()) return {};
  if (outputsAreOne()) return fail(Status::SystemError, "the plugin cannot start; the reason is above");
  return fail(Status::SystemError, "the plugin cannot start: {}", report.problems.back().message);
}

}  // namespace weft::cli
