#include "rma/connector.h"

#include <algorithm>
#include <utility>

#include "base/try.h"
#include "rma/group_state.h"

namespace weft::rma {

Connector::~Connector() {
  setup_.transport->release(this);
  for (const Accepted& accepted : accepted_) {
    if (accepted.comm != nullptr) accepted.comm->close();
  }
  for (const Comms& comms : comms_) {
    if (comms.out != nullptr) comms.out->close();
    if (comms.in != nullptr) comms.in->close();
  }
}

Extent Connector::helloBuffer(size_t index) const {
  const size_t bytes = base::encodedBytes(Hello{});
  return buffers_->at(index * bytes, bytes);
}

Result<std::optional<uint32_t>> Connector::progress() {
  const auto ranks = static_cast<uint32_t>(comms_.size());
  if (!buffers_) {
    accepted_.reserve(ranks);
    buffers_ = WEFT_TRY(p2p::RegisteredBuffer::make(*setup_.transport, (ranks + 1) * base::encodedBytes(Hello{})));
    base::encodeInto({helloBuffer(0).data, helloBuffer(0).bytes}, Hello{setup_.rank, ranks});
  }
  setup_.transport->progress();
  // A rank closes its end of our comm only after any Hello of its own has come here.
  const auto hasGone = [](const Comms& comms) {
    return comms.in == nullptr && comms.out != nullptr && comms.out->hasEnded();
  };
  const auto gone = std::ranges::find_if(comms_, hasGone);
  WEFT_TRY(accept());
  if (gone != comms_.end() && gone->in == nullptr && std::ranges::none_of(accepted_, &Accepted::comm)) {
    return fail(Status::RemoteError, "rank {} has left before it had joined: {}", gone - comms_.begin(),
                gone->out->lastError().message);
  }
  std::optional<uint32_t> missing;
  for (uint32_t rank = 0; rank < ranks; ++rank) {
    if (const Status status = greet(rank); status != Status::Ok) {
      return fail(status, "cannot connect to rank {}; an earlier warning says why", rank);
    }
    if (!missing && (!hellos_[rank].isDone || comms_[rank].in == nullptr)) missing = rank;
  }
  return missing;
}

Status Connector::greet(size_t rank) {
  SendComm*& comm = comms_[rank].out;
  SentHello& hello = hellos_[rank];
  if (comm == nullptr) WEFT_TRY(setup_.transport->connect(this, setup_.handles[rank], comm));
  if (comm == nullptr || hello.isDone) return Status::Ok;
  const Extent buffer = helloBuffer(0);
  if (hello.request == nullptr)
    WEFT_TRY(comm->send({buffer.data, buffer.bytes, kHeaderTag, buffer.registration}, hello.request));
  return hello.request != nullptr ? hello.request->test(hello.isDone, nullptr) : Status::Ok;
}

Result<void> Connector::accept() {
  while (accepted_.size() < comms_.size()) {
    RecvComm* comm = nullptr;
    if (const Status status = listener_.accept(comm); status != Status::Ok) return loggedFailure(status);
    if (comm == nullptr) break;
    comm->makePassive();
    Accepted& accepted = accepted_.emplace_back(Accepted{comm});
    const Extent space = helloBuffer(accepted_.size());
    const ReceiveBuffer buffer{space.data, space.bytes, kHeaderTag, space.registration};
    if (comm->receive({&buffer, 1}, accepted.hello) != Status::Ok) return failure(comm->lastError());
  }
  for (size_t index = 0; index < accepted_.size(); ++index) {
    if (accepted_[index].comm != nullptr) WEFT_TRY(readHello(index));
  }
  return {};
}

Result<void> Connector::readHello(size_t index) {
  Accepted& accepted = accepted_[index];
  bool done = false;
  int bytes = 0;
  if (accepted.hello->test(done, &bytes) != Status::Ok) return failure(accepted.comm->lastError());
  if (!done) return {};
  const std::optional<Hello> hello =
      base::Reader({helloBuffer(index + 1).data, static_cast<size_t>(bytes)}).read<Hello>();
  if (!hello || hello->ranks != comms_.size() || hello->rank >= hello->ranks || comms_[hello->rank].in != nullptr) {
    return failure(Status::InvalidUsage, "the ranks disagree on their number or their order");
  }
  comms_[hello->rank].in = std::exchange(accepted.comm, nullptr);
  return {};
}

}  // namespace weft::rma
