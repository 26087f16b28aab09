#include "cli/check/probe.h"

#include <cstdlib>
#include <set>

#include "base/environment.h"
#include "base/try.h"
#include "cli/bench/pair.h"
#include "cli/console.h"
#include "cli/net/memory.h"
#include "cli/net/plugin_log.h"
#include "cli/net/plugin_path.h"
#include "plugin/runtime.h"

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

Result<Answer> survey() {
  const auto runtime = WEFT_TRY(plugin::Runtime::discover(base::currentEnvironment()));
  Answer answer;
  std::set<std::string> seen;
  for (const ofi::DeviceInfo& device : runtime->provider().devices()) {
    for (const fabric::Nic& nic : device.nics) {
      if (answer.nics.size() == Answer::kMaxNics || !seen.insert(nic.name).second) continue;
      answer.nics.push(NicFacts{nic.name, subnetOf(nic), nic.speedMbps});
    }
  }
  return answer;
}

// One host's side of a trial. The plugin sees only the one NIC, or it would quietly do without it.
class TrialEnd {
 public:
  Result<Answer> listen(const Order& order, bool verbose) {
    base::setVariable("WEFT_NICS", "=" + order.text);
    const std::string path = WEFT_TRY(findOwnPlugin());
    plugin_ = WEFT_TRY(NetPlugin::load(path, makeKeepingLogger(verbose)));
    memory_ = WEFT_TRY(Memory::allocate(Pair::memoryNeeded(kMessageBytes, {kInFlight})));
    connection_ = std::make_unique<Connection>(*plugin_, Pacer(order.patience(), "--patience"), memory_.bytes());
    const ListenHandle handle = WEFT_TRY(connection_->listen(0));
    return Answer{.handle = {handle.data(), handle.size()}};
  }

  Result<Answer> run(const Order& order) {
    ListenHandle peer{};
    order.text.copy(peer.data(), peer.size());
    WEFT_TRY(connection_->connect(0, peer));
    Answer answer;
    for (const bool firstHalf : {true, false}) {
      Pair pair(*connection_, memory_.bytes(), {kInFlight, order.time()}, firstHalf == order.leads,
                order.seed + (firstHalf ? 0 : 1));
      const Pair::Figure gbit = WEFT_TRY(pair.bandwidth(kMessageBytes));
      if (gbit) answer.bitsPerSecond = static_cast<uint64_t>(*gbit * 1e9);
    }
    return answer;
  }

 private:
  std::unique_ptr<NetPlugin> plugin_;
  Memory memory_;
  std::unique_ptr<Connection> connection_;
};

// The plugin's own warning says more than the code that it returned.
std::string encodedAnswer(const Result<Answer>& result) {
  if (result) return encoded(*result);
  const std::string warning = lastPluginWarning();
  return encoded(Answer{.error = result.error().message + (warning.empty() ? "" : " (" + warning + ")")});
}

}  // namespace

Result<void> runProbe(const Order& first, Channel& parent, bool verbose) {
  if (first.kind == Order::Kind::Survey) {
    if (verbose) showLog(true);
    parent.send(Frame::Kind::Data, encodedAnswer(survey()));
    return {};
  }
  TrialEnd end;
  parent.send(Frame::Kind::Data, encodedAnswer(end.listen(first, verbose)));
  const std::optional<Order> second = decoded<Order>(parent.await(2 * first.limit() + kAnswerMargin));
  if (!second) return {};
  parent.send(Frame::Kind::Data, encodedAnswer(end.run(*second)));
  parent.await(2 * first.limit() + kAnswerMargin);  // the other end may not have finished; the parent ends this
  return {};
}

}  // namespace weft::cli
