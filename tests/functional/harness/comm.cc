#include "functional/harness/comm.h"

namespace weft::functional {

bool Request::poll() {
  CHECK(taken());
  if (done_ || request_ == nullptr) return true;
  const Result earlier = result_;
  result_ = net_->test(request_, done_, std::span(sizes_).first(buffers_));
  if (earlier != Result::Success) CHECK_EQ(result_, earlier);
  return done_ || result_ != Result::Success;
}

Result Request::wait(Place place) {
  for (Pacer pacer("a request", place); !poll();) pacer.step(false);
  return result_;
}

Comm::Comm(Net& net, void* comm, End end, const Handle& handle) : net_(&net), comm_(comm), end_(end) {
  for (const std::byte byte : handle) seed_ = seed_ * 131 + static_cast<uint64_t>(byte);
}

Comm& Comm::operator=(Comm&& other) noexcept {
  close();
  net_ = other.net_;
  comm_ = std::exchange(other.comm_, nullptr);
  end_ = other.end_;
  seed_ = other.seed_;
  return *this;
}

Request Comm::tryPost(std::span<const Slice> group) {
  void* request = nullptr;
  const Result result = sends() ? net_->isend(comm_, group.front(), request) : net_->irecv(comm_, group, request);
  return {*net_, request, group.size(), result};
}

Request Comm::post(const Slice& slice) {
  Request request;
  waitFor("a post to be taken", [&] { return (request = tryPost({&slice, 1})).taken(); });
  return request;
}

void Comm::close() {
  if (void* comm = std::exchange(comm_, nullptr)) CHECK_OK(sends() ? net_->closeSend(comm) : net_->closeRecv(comm));
}

Registration::Registration(Comm& comm, Bytes bytes) : comm_(comm), bytes_(bytes) {
  CHECK_OK(comm.net().regMr(comm.raw(), bytes.data(), bytes.size(), nccl::kPtrHost, registration_));
}

Slice Registration::slice(size_t offset, size_t size, int tag) const {
  CHECK(offset + size <= bytes_.size());
  return {bytes_.data() + offset, size, registration_, tag};
}

void Registration::end() {
  if (!std::exchange(ended_, true)) CHECK_OK(comm_.net().deregMr(comm_.raw(), registration_));
}

Memory::Memory(Comm& comm, size_t size) : Buffer(size), Registration(comm, bytes()), seed(comm.nextSeed()) {
  if (comm.sends()) writePattern(bytes(), seed);
}

Listener::Listener(Net& net, int device) : net_(net) {
  CHECK_OK(net.listen(device, handle_, listener_));
  CHECK(listener_ != nullptr);
}

Result Listener::tryAccept(Comm& comm) {
  if (comm.isOpen()) return Result::Success;
  void* accepted = nullptr;
  const Result result = net_.accept(listener_, accepted);
  if (accepted != nullptr) comm = Comm(net_, accepted, Comm::End::Receiving, handle_);
  return result;
}

Comm Listener::accept() {
  Comm comm;
  waitFor("accept", [&] {
    CHECK_OK(tryAccept(comm));
    return comm.isOpen();
  });
  return comm;
}

Result Connector::tryConnect(Comm& comm) {
  if (comm.isOpen()) return Result::Success;
  void* connected = nullptr;
  const Result result = net_.connect(device_, scratch_, connected);
  if (connected != nullptr) comm = Comm(net_, connected, Comm::End::Sending, handle_);
  return result;
}

Comm Connector::connect() {
  Comm comm;
  waitFor("connect", [&] {
    CHECK_OK(tryConnect(comm));
    return comm.isOpen();
  });
  return comm;
}

Result Connector::awaitError() {
  Comm comm;
  Result result = Result::Success;
  waitFor("connect to fail", [&] {
    result = tryConnect(comm);
    CHECK(!comm.isOpen());
    return result != Result::Success;
  });
  return result;
}

Comm connectRanks(Rank& self, int sender, int receiver, int device) {
  Net& net = self.net();
  if (self.index() == sender) return Connector(net, self.hear<Handle>(receiver), device).connect();
  Listener listener(net, device);
  self.tell(sender, listener.handle());
  return listener.accept();
}

Handle passHandleBack(Rank& self, const Listener& listener) {
  self.tell(self.previous(), listener.handle());
  return self.hear<Handle>(self.next());
}

Ring::Ring(Rank& self) {
  Listener listener(self.net());
  Connector connector(self.net(), passHandleBack(self, listener));
  join(connector, listener);
}

Ring::Ring(Net& net) {
  Listener listener(net);
  Connector connector(net, listener.handle());
  join(connector, listener);
}

void Ring::join(Connector& connector, Listener& listener) {
  waitFor("connect and accept", [&] {
    CHECK_OK(connector.tryConnect(out));
    CHECK_OK(listener.tryAccept(in));
    return out.isOpen() && in.isOpen();
  });
}

}  // namespace weft::functional
