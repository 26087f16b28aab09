#include "cli/check/agent.h"

#include <sys/socket.h>

#include "base/try.h"
#include "cli/check/probe.h"
#include "cli/environment.h"

namespace weft::cli {

Answer Agent::carryOut(const Order& order) {
  if (order.kind != Order::Kind::Run) probe_.reset();
  if (order.kind == Order::Kind::Wait) return {};
  Result<Answer> answer = askProbe(order);
  if (!answer) answer = Answer{.error = answer.error().message};
  answer->host = hostName();
  return *std::move(answer);
}

Result<void> Agent::obey(Channel& rankZero, Seconds timeout) {
  for (Seconds limit = timeout + kAnswerMargin;;) {
    const std::optional<Order> order = decoded<Order>(rankZero.await(limit));
    if (!order) {
      return fail(Status::RemoteError, "rank 0 {}",
                  rankZero.ended() ? "is gone, or has given this rank up" : "has gone silent: it is stuck or cut off");
    }
    if (order->kind == Order::Kind::Finish) {
      if (order->text.empty()) return {};
      return failure(Status::RemoteError, base::printable(order->text));
    }
    rankZero.send(Frame::Kind::Data, encoded(carryOut(*order)));
    limit = order->limit() + kAnswerMargin + timeout;
  }
}

Result<Answer> Agent::askProbe(const Order& order) {
  if (order.kind != Order::Kind::Run) probe_ = WEFT_TRY(startProbe(order));
  if (!probe_) return fail(Status::InvalidUsage, "it was told to run a trial without listening first");
  if (order.kind == Order::Kind::Run) probe_->channel.send(Frame::Kind::Data, encoded(order));
  if (std::optional<Answer> answer = decoded<Answer>(probe_->channel.await(order.limit()))) return *std::move(answer);
  if (probe_->channel.ended()) return fail(Status::SystemError, "the process that used the NIC crashed");
  return fail(Status::SystemError, "it did not finish within {:g} s (see --patience)", order.limit().count());
}

Result<Agent::Probe> Agent::startProbe(const Order& order) const {
  SocketPair ends = WEFT_TRY(makeSocketPair(SOCK_STREAM));
  ChildProcess process = WEFT_TRY(ChildProcess::start([&] {
    Channel parent(std::move(ends.far));
    return runProbe(order, parent, verbose_);
  }));
  return Probe{std::move(process), Channel(std::move(ends.near))};
}

}  // namespace weft::cli
