#include "functional/scenarios/stream.h"

namespace weft::functional {

Stream::Stream(Comm& comm, Messages batch) : comm_(comm), batch_(std::move(batch)), thread_([this] { run(); }) {}

Stream::~Stream() {
  stopping_ = true;
  thread_.join();
  for (const auto& transfer : watched_) CHECK(!transfer->buffer().touchedSinceDiscard());
}

Seconds Stream::awaitFlow() {
  const int goal = batches_ + 2;
  waitFor("traffic to flow", [&] { return batches_ >= goal; });
  return longestPause_.exchange(0);
}

void Stream::run() {
  const Memory flag(comm_, 1);
  while (announceBatch(flag)) {
    auto transfer = std::make_unique<Transfer>(comm_, batch_);
    for (Pacer pacer("a batch"); !transfer->finished();) {
      const bool moved = transfer->step();
      if (moved) recordProgress();
      pacer.step(moved);
    }
    if (!comm_.sends()) {
      transfer->buffer().discard();
      watched_.push_back(std::move(transfer));
    }
    ++batches_;
  }
}

// One byte says that a batch follows, and an empty message that none does.
bool Stream::announceBatch(const Memory& flag) {
  Request request = comm_.post(flag.slice(0, comm_.sends() && stopping_ ? 0 : 1));
  CHECK_OK(request.wait());
  recordProgress();
  return request.size() == 1;
}

void Stream::recordProgress() {
  const Seconds previous = std::exchange(lastProgress_, now());
  if (lastProgress_ - previous > longestPause_) longestPause_ = lastProgress_ - previous;
}

}  // namespace weft::functional
