#include "coll/switchboard.h"

#include <utility>

namespace weft::coll {
namespace {

constexpr size_t kShortNoteBytes = 1024;
static_assert(kShortNoteBytes > kMaxReasonBytes + 64);

size_t noteBytesFor(Hello::Purpose purpose) {
  return purpose == Hello::Purpose::Coordination ? kMaxNoteBytes : kShortNoteBytes;
}

}  // namespace

Result<std::unique_ptr<Switchboard>> Switchboard::open(Transport& transport) {
  std::unique_ptr<Switchboard> board(new Switchboard(transport));
  const Status status = transport.listen(board.get(), board->handle_, board->listener_);
  if (status != Status::Ok) return failure(status, "cannot listen; an earlier warning there says why");
  return board;
}

Switchboard::~Switchboard() {
  for (const Caller& caller : callers_) caller.comm->close();
  if (listener_ != nullptr) listener_->close();
}

std::shared_ptr<Line> Switchboard::dial(const Handle& to, Hello::Purpose purpose, const Seat& seat) {
  auto line =
      std::make_shared<Line>(transport_, to, Hello{purpose, ++linesDialled_, seat, handle_}, noteBytesFor(purpose));
  dialled_.emplace(linesDialled_, line);
  return line;
}

std::optional<Switchboard::Call> Switchboard::answer() {
  RecvComm* accepted = nullptr;
  while (listener_->accept(accepted) == Status::Ok && accepted != nullptr) admit(*accepted);

  for (auto caller = callers_.begin(); caller != callers_.end();) {
    bool done = false;
    int size = 0;
    if (caller->request->test(done, &size) == Status::Ok && !done) {
      ++caller;
      continue;
    }
    const Caller spoken = std::move(*caller);
    caller = callers_.erase(caller);
    std::optional<Call> call;
    const bool greeted =
        done && dispatch<Hello>({spoken.space->at(0, 0).data, static_cast<size_t>(size)}, [&](const Hello& hello) {
          call = route(*spoken.comm, hello);
          return true;
        });
    if (!greeted) spoken.comm->close();
    if (call) return call;
  }
  return std::nullopt;
}

void Switchboard::admit(RecvComm& comm) {
  comm.makePassive();
  Result<std::unique_ptr<Block>> block = Block::make(transport_, kShortNoteBytes);
  if (!block) return comm.close();
  const Extent space = (*block)->at(0, kShortNoteBytes);
  const ReceiveBuffer buffer{space.data, space.bytes, kNoteTag, space.registration};
  Request* request = nullptr;
  if (comm.receive({&buffer, 1}, request) != Status::Ok) return comm.close();
  callers_.push_back({&comm, std::move(*block), request});
}

std::optional<Switchboard::Call> Switchboard::route(RecvComm& comm, const Hello& hello) {
  if (hello.purpose != Hello::Purpose::Return) {
    const Hello back{.purpose = Hello::Purpose::Return, .line = hello.line, .seat = {}};
    Call call{hello, std::make_unique<Line>(transport_, hello.returnTo, back, noteBytesFor(hello.purpose))};
    call.line->attach(comm);
    return call;
  }
  const auto entry = dialled_.extract(hello.line);
  if (const std::shared_ptr<Line> line = entry ? entry.mapped().lock() : nullptr) {
    line->attach(comm);
  } else {
    comm.close();
  }
  return std::nullopt;
}

}  // namespace weft::coll
