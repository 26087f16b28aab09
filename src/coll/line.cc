#include "coll/line.h"

#include <algorithm>
#include <utility>

namespace weft::coll {

Line::Line(Transport& transport, const Handle& to, const Hello& hello, size_t noteBytes)
    : transport_(transport), dialling_(to), noteBytes_(noteBytes) {
  if (auto block = Block::make(transport, 2 * noteBytes)) {
    notes_ = std::move(*block);
    outbox_.push_back(encode(Hello::kType, hello));
  } else {
    dialling_.reset();
    fail(std::move(block.error()));
  }
}

Line::~Line() {
  hangUp();
  if (in_ != nullptr) in_->close();
}

void Line::attach(RecvComm& in) {
  if (in_ != nullptr || !notes_) return in.close();
  in_ = &in;
  expectNote();  // a long one would not leave its sender without this
}

void Line::advance() {
  if (dialling_) connect();
  if (out_ != nullptr) flush();
  if (out_ == nullptr && !dialling_) outbox_.clear();
  // Until the way back exists, no request would show that the other end has given up.
  if (out_ != nullptr && in_ == nullptr && out_->hasEnded()) fail(out_->lastError());
}

void Line::connect() {
  const Status status = transport_.connect(this, *dialling_, out_);
  if (status != Status::Ok) fail({status, "cannot connect; an earlier warning there says why"});
  if (status != Status::Ok || out_ != nullptr) dialling_.reset();
  if (out_ != nullptr) out_->makePassive();
}

void Line::flush() {
  while (check(told_) != Progress::Pending && !outbox_.empty()) {
    const std::vector<std::byte>& note = outbox_.front();
    const Extent source = notes_->at(0, std::min(note.size(), noteBytes_));
    std::copy_n(note.begin(), source.bytes, source.data);
    told_ = send(kNoteTag, source);
    outbox_.pop_front();
  }
}

void Line::fail(Error error) {
  if (!fault_) fault_ = std::move(error);
}

std::optional<std::span<const std::byte>> Line::hear() {
  if (in_ == nullptr) return std::nullopt;
  if (heard_.progress == Progress::Done) expectNote();
  int size = 0;
  if (check(heard_, &size) != Progress::Done) return std::nullopt;
  return std::span<const std::byte>(notes_->at(noteBytes_, 0).data, static_cast<size_t>(size));
}

void Line::expectNote() {
  const Extent space = notes_->at(noteBytes_, noteBytes_);
  const ReceiveBuffer buffer{space.data, space.bytes, kNoteTag, space.registration};
  heard_ = receive({&buffer, 1});
}

bool Line::windDown() {
  advance();
  while (hear()) continue;
  return outbox_.empty() && told_.progress != Progress::Pending;
}

bool Line::part() {
  if (!windDown()) return false;
  hangUp();
  return in_ == nullptr || heard_.progress == Progress::Failed;
}

void Line::hangUp() {
  if (std::exchange(dialling_, std::nullopt)) transport_.release(this);
  if (out_ != nullptr) std::exchange(out_, nullptr)->close();
  outbox_.clear();
  told_ = {};
}

Transfer Line::send(Tag tag, const Extent& source) {
  Request* request = nullptr;
  const Status status = out_->send({source.data, source.bytes, tag, source.registration}, request);
  return track(*out_, status, request);
}

Transfer Line::receive(std::span<const ReceiveBuffer> group) {
  Request* request = nullptr;
  const Status status = in_->receive(group, request);
  return track(*in_, status, request);
}

Transfer Line::track(Comm& comm, Status status, Request* request) {
  static_assert(kMaxSlots + 1 <= kMaxReceives, "so that a comm is never full");
  if (request != nullptr) return {Progress::Pending, request, &comm};
  fail(status != Status::Ok ? comm.lastError() : Error{Status::InternalError, "a comm is full"});
  return {Progress::Failed};
}

Progress Line::check(Transfer& transfer, int* sizes) {
  if (transfer.progress != Progress::Pending) return transfer.progress;
  bool done = false;
  if (transfer.request->test(done, sizes) != Status::Ok) {
    fail(transfer.comm->lastError());
    transfer.progress = Progress::Failed;
  } else if (done) {
    transfer.progress = Progress::Done;
  }
  return transfer.progress;
}

}  // namespace weft::coll
