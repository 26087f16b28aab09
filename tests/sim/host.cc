#include "sim/host.h"

#include "rdma/protocol.h"
#include "sendrecv/protocol.h"

namespace weft::sim {

Host::Host(Wire& wire, TcpNetwork& tcpNetwork, size_t index, const HostPlan& plan, size_t memoryBytes)
    : world_(wire.world()),
      wire_(wire),
      index_(index),
      plan_(plan),
      bootTime_(world_.random().oneOf<Time>({0s, 1000h})),
      entropy_(world_.random().next()),
      arena_(world_, memoryBytes),
      bootstrap_(tcpNetwork, index) {
  base::setLogSink(log);
  for (size_t i = 0; i <= plan.workers; ++i) domains_.emplace_back(wire, index, arena_, gpus_, refusalLog_, i > 0);
  open();
}

void Host::open() {
  world_.check(!wire_.traits().needsChecksums || !wire_.traits().takesGpuMemory, "no provider checksums GPU memory");
  link::Setup setup;
  setup.clock = this;
  setup.entropy = this;
  setup.bootstrap = &bootstrap_;
  setup.domain = &domains_.front();
  for (size_t i = 1; i < domains_.size(); ++i) setup.workers.push_back(&domains_[i]);
  setup.identity.host = base::format("host{}", index_);
  setup.peerTimeout = plan_.peerTimeout;
  setup.eagerBytes = plan_.eagerBytes;
  setup.packing = plan_.packing;
  setup.lowLatencyBuffers.llBytes = 8 * plan_.eagerBytes;
  if (wire_.traits().takesGpuMemory) setup.gpuDirect = {&gpus_, true, true, plan_.flushing, ""};

  const auto openTransport = plan_.protocol == Protocol::Rdma ? rdma::openTransport : sendrecv::openTransport;
  Result<std::unique_ptr<Transport>> opened = call([&] { return openTransport(setup); });
  if (!opened) {
    world_.check(false, "h{} could not open its transport: {}", index_, opened.error().message);
    return;
  }
  transport_ = std::move(*opened);
  world_.after(0s, [this] { progressInBackground(); });
}

void Host::progressInBackground() {
  if (!alive_) return;
  const bool moved = running() && call([&] { return transport_->progressInBackground(); }) == Activity::Moved;
  world_.after(moved ? world_.random().spread(10us, 1ms) : 10ms - world_.random().upTo(2ms),
               [this] { progressInBackground(); });
}

void Host::log(base::LogLevel level, const char* line) {
  const Running running(Running::Code::Simulator);
  const bool warns = level == base::LogLevel::Warn;
  if (warns && !current->dropsWarnings_) current->warnings_.emplace_back(line);
  if (std::string_view(line).find(" is back ") != std::string_view::npos) ++current->railsRestored_;
  current->world_.print(base::format("h{} {} {}", current->index_, warns ? "WARN" : "INFO", line));
}

size_t Host::userRegions() const {
  size_t count = 0;
  for (const Domain& domain : domains_) count += domain.userRegions();
  return count;
}

void Host::kill() {
  world_.record("h{} ends", index_);
  alive_ = false;
  wire_.closeAll(index_);
  bootstrap_.shutDown();
}

void Host::tearDown() {
  alive_ = false;
  call([&] { transport_.reset(); });
  for (const Domain& domain : domains_) wire_.closeLateOnes(domain);
  for (Domain& domain : domains_) domain.catchUp();  // a checksum that is still to come reads its bytes
  world_.check(wire_.openEndpoints(index_) == 0, "h{} leaked an endpoint", index_);
  world_.check(bootstrap_.openSockets() == 0, "h{} leaked a socket", index_);
  for (const Domain& domain : domains_) world_.check(domain.regions() == 0, "h{} leaked a region", index_);
}

}  // namespace weft::sim
