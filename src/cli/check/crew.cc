#include "cli/check/crew.h"

#include "base/text.h"

namespace weft::cli {
namespace {

uint32_t inMilliseconds(Seconds time) {
  return static_cast<uint32_t>(std::chrono::ceil<std::chrono::milliseconds>(time).count());
}

}  // namespace

Crew::Crew(Star star, const CheckOptions& options) : star_(std::move(star)), options_(options), own_(options.verbose) {
  for (int rank = 1; rank < star_.size; ++rank) {
    if (star_.channels.contains(rank)) continue;
    lost_[rank] = base::format("it did not reach rank 0 within {:g} s (--timeout): it never started, or is cut off",
                               options.launch.timeout.count());
  }
}

std::map<int, Answer> Crew::command(const std::map<int, Order>& orders) {
  for (auto& [rank, channel] : star_.channels) channel.send(Frame::Kind::Data, encoded(orderFor(rank, orders)));
  const Stopwatch waited;
  const Order ownOrder = orderFor(0, orders);
  std::map<int, Answer> answers{{0, own_.carryOut(ownOrder)}};
  for (auto& [rank, channel] : star_.channels) {
    if (auto answer = decoded<Answer>(channel.await(ownOrder.limit() + kAnswerMargin - waited.elapsed()))) {
      answers[rank] = *std::move(answer);
    } else {
      lost_[rank] = channel.ended() ? "its process ended during the check"
                                    : "it stopped answering during the check: it is stuck, stopped or cut off";
    }
  }
  for (const auto& [rank, why] : lost_) star_.channels.erase(rank);
  return answers;
}

void Crew::dismiss(const std::map<int, std::string>& faults) {
  for (auto& [rank, channel] : star_.channels) {
    const auto fault = faults.find(rank);
    channel.send(Frame::Kind::Data, encoded(Order{Order::Kind::Finish, fault == faults.end() ? "" : fault->second}));
  }
}

Order Crew::orderFor(int rank, const std::map<int, Order>& orders) const {
  const auto given = orders.find(rank);
  Order order = given == orders.end() ? Order() : given->second;
  order.timeMs = inMilliseconds(options_.time);
  order.patienceMs = inMilliseconds(options_.patience);
  return order;
}

}  // namespace weft::cli
