#pragma once

#include <deque>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/log.h"
#include "sim/allocations.h"
#include "sim/bootstrap.h"
#include "sim/wire.h"
#include "weft/transport.h"

namespace weft::sim {

// A machine with one process, which runs the shipped transport and polls it as the background thread would.
class Host final : private fabric::Clock, private fabric::Entropy {
 public:
  Host(Wire& wire, TcpNetwork& tcpNetwork, size_t index, const HostPlan& plan, size_t memoryBytes);

  // Every call into the transport goes through here, so that its log lines and allocations are attributed to this host.
  template <class Function>
  auto call(Function function) {
    const Running running(Running::Code::Transport);
    current = this;
    warningsBeforeCall_ = warnings_.size();
    return function();
  }

  [[nodiscard]] size_t index() const { return index_; }
  [[nodiscard]] const HostPlan& plan() const { return plan_; }
  Transport& transport() { return *transport_; }
  Arena& arena() { return arena_; }
  Gpus& gpus() { return gpus_; }
  Bootstrap& bootstrap() { return bootstrap_; }
  [[nodiscard]] const std::vector<std::string>& warnings() const { return warnings_; }
  [[nodiscard]] std::span<const std::string> warningsOfLastCall() const {
    return std::span(warnings_).subspan(warningsBeforeCall_);
  }
  // The warnings that came with errors, by the host at the other end of the failed comm.
  std::multimap<size_t, std::string>& errorWarnings() { return errorWarnings_; }
  // To test the checks: makes it look as if the transport had stopped logging.
  void dropWarnings() { dropsWarnings_ = true; }
  [[nodiscard]] size_t railsRestored() const { return railsRestored_; }
  [[nodiscard]] size_t refusals() const { return refusalLog_.count(); }
  RefusalLog& refusalLog() { return refusalLog_; }
  [[nodiscard]] size_t userRegions() const;

  [[nodiscard]] bool alive() const { return alive_; }
  [[nodiscard]] bool running() const { return alive_ && stops_ == 0; }
  void addStops(int count) { stops_ += count; }
  void kill();
  // Destroys the transport, which must take all its endpoints, regions and sockets with it.
  void tearDown();

 private:
  static void log(base::LogLevel level, const char* line);
  Time now() override { return bootTime_ + world_.now(); }
  Time roughNow() override { return now() - now() % std::chrono::milliseconds(4); }
  uint64_t next() override { return entropy_.next(); }
  void open();
  void progressInBackground();

  static inline Host* current = nullptr;

  World& world_;
  Wire& wire_;
  size_t index_;
  HostPlan plan_;
  Time bootTime_;
  Random entropy_;
  bool alive_ = true;
  int stops_ = 0;
  std::vector<std::string> warnings_;
  size_t warningsBeforeCall_ = 0;
  std::multimap<size_t, std::string> errorWarnings_;
  bool dropsWarnings_ = false;
  size_t railsRestored_ = 0;
  RefusalLog refusalLog_{index_};
  Arena arena_;
  Gpus gpus_{world_, arena_, plan_.driverFlushes};
  Bootstrap bootstrap_;
  std::deque<Domain> domains_;
  std::unique_ptr<Transport> transport_;
};

}  // namespace weft::sim
