// The emulator refuses what a NIC refuses, and its faults have their effect. self.test gives it two rails.
#include <infiniband/verbs.h>
#include <sys/wait.h>
#include <unistd.h>

#include <catch2/catch.hpp>
#include <chrono>
#include <csignal>
#include <thread>
#include <utility>
#include <vector>

#include "efa/control.h"
#include "efa/emulator/descriptors.h"
#include "efa/emulator/efadv.h"

// NOLINTBEGIN(readability-identifier-naming)
extern "C" ibv_cq_ex* efadv_create_cq(ibv_context*, ibv_cq_init_attr_ex*, void*, uint32_t);
extern "C" ibv_qp* efadv_create_qp_ex(ibv_context*, ibv_qp_init_attr_ex*, weft::efa::dv::QueuePairOptions*, uint32_t);
// NOLINTEND(readability-identifier-naming)

namespace weft::efa {
namespace {

using namespace std::chrono_literals;

constexpr uint32_t kQkey = 7;
constexpr uint32_t kBufferBytes = 256 * 1024;
constexpr uint32_t kQueueEntries = 4;

void setLink(int rail, const Link& state) {
  emulator()->withLink("10.77." + std::to_string(rail) + ".1", [&](Link& link) { link = state; });
}

struct Endpoint {
  Endpoint(int rail, char filler, uint16_t flags = 0) : buffer(kBufferBytes, filler) {
    setLink(rail, {});
    ibv_device** devices = ibv_get_device_list(nullptr);
    context = ibv_open_device(devices[rail]);
    ibv_free_device_list(devices);
    pd = ibv_alloc_pd(context);
    mr = (ibv_reg_mr)(pd, buffer.data(), buffer.size(), IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
    ibv_cq_init_attr_ex queue{};
    queue.cqe = kQueueEntries;
    cq = efadv_create_cq(context, &queue, nullptr, 0);

    ibv_qp_init_attr_ex pair{};
    pair.pd = pd;
    pair.send_cq = pair.recv_cq = ibv_cq_ex_to_cq(cq);
    pair.cap = {32, 32, 1, 1, 0};
    pair.send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM;
    dv::QueuePairOptions options{0, 0, flags};
    qp = efadv_create_qp_ex(context, &pair, &options, sizeof options);
    ibv_qp_attr ready{};
    ready.qp_state = IBV_QPS_RTS;
    ready.qkey = kQkey;
    ibv_modify_qp(qp, &ready, IBV_QP_STATE | IBV_QP_QKEY);
  }
  Endpoint(const Endpoint&) = delete;
  Endpoint& operator=(const Endpoint&) = delete;
  ~Endpoint() {
    if (qp != nullptr) ibv_destroy_qp(qp);
    if (ah != nullptr) ibv_destroy_ah(ah);
    ibv_destroy_cq(ibv_cq_ex_to_cq(cq));
    ibv_dereg_mr(mr);
    ibv_dealloc_pd(pd);
    ibv_close_device(context);
  }

  void learn(const Endpoint& other) {
    ibv_ah_attr address{};
    ibv_query_gid(other.context, 1, 0, &address.grh.dgid);
    ah = ibv_create_ah(pd, &address);
    peer = {other.qp->qp_num, kQkey, other.mr->rkey, other.start()};
  }

  void post(ibv_wr_opcode opcode, uint32_t bytes) const {
    ibv_qp_ex* extended = ibv_qp_to_qp_ex(qp);
    ibv_wr_start(extended);
    if (opcode == IBV_WR_SEND) ibv_wr_send(extended);
    if (opcode == IBV_WR_RDMA_WRITE) ibv_wr_rdma_write(extended, peer.key, peer.address);
    if (opcode == IBV_WR_RDMA_WRITE_WITH_IMM) ibv_wr_rdma_write_imm(extended, peer.key, peer.address, 0);
    ibv_wr_set_sge(extended, mr->lkey, start(), bytes);
    ibv_wr_set_ud_addr(extended, ah, peer.queuePair, peer.qkey);
    REQUIRE(ibv_wr_complete(extended) == 0);
  }

  void postReceive(uint32_t bytes) const {
    ibv_sge segment{start(), bytes, mr->lkey};
    ibv_recv_wr request{0, nullptr, &segment, 1};
    ibv_recv_wr* refused = nullptr;
    REQUIRE(ibv_post_recv(qp, &request, &refused) == 0);
  }

  [[nodiscard]] int awaitPoll() const {
    ibv_poll_cq_attr none{};
    for (int tries = 0; tries < 30'000; ++tries, std::this_thread::sleep_for(1ms)) {
      if (const int result = ibv_start_poll(cq, &none); result != ENOENT) return result;
    }
    return ENOENT;
  }

  [[nodiscard]] Status awaitStatus() const {
    REQUIRE(awaitPoll() == 0);
    const auto status = static_cast<Status>(ibv_wc_read_vendor_err(cq));
    ibv_end_poll(cq);
    return status;
  }

  [[nodiscard]] Status outcomeOf(ibv_wr_opcode opcode, uint32_t bytes) const {
    post(opcode, bytes);
    return awaitStatus();
  }

  [[nodiscard]] uint64_t start() const { return reinterpret_cast<uintptr_t>(buffer.data()); }

  struct {
    uint32_t queuePair;
    uint32_t qkey;
    uint32_t key;
    uint64_t address;
  } peer{};
  std::vector<char> buffer;
  ibv_context* context;
  ibv_pd* pd;
  ibv_mr* mr;
  ibv_cq_ex* cq;
  ibv_qp* qp;
  ibv_ah* ah = nullptr;
};

struct Pair {
  explicit Pair(uint16_t flags = 0) : from(0, 'f', flags), to(1, 't', flags) {
    emulator()->setDeviceTimeout(0.05);
    from.learn(to);
    to.learn(from);
  }

  Endpoint from;
  Endpoint to;
};

// In a process of its own, which must not have used the emulator yet.
bool overrunsAfter(uint32_t writes) {
  const pid_t child = fork();
  if (child == 0) {
    std::signal(SIGABRT, [](int) { _exit(1); });
    const Pair pair(dv::kTakesUnsolicitedWrites);
    while (writes-- > 0 && pair.from.outcomeOf(IBV_WR_RDMA_WRITE_WITH_IMM, 8) == Status::Ok) continue;
    _exit(0);
  }
  int status = 0;
  REQUIRE(waitpid(child, &status, 0) == child);
  REQUIRE(WIFEXITED(status));
  return WEXITSTATUS(status) == 1;
}

TEST_CASE("unsolicited writes that overrun a completion queue end the process") {
  CHECK(!overrunsAfter(kQueueEntries));
  CHECK(overrunsAfter(kQueueEntries + 1));
}

TEST_CASE_METHOD(Pair, "a write needs a key, a range and an address handle at its target") {
  CHECK(from.outcomeOf(IBV_WR_RDMA_WRITE, kBufferBytes + 1) == Status::BadLocalKey);
  ++from.peer.address;
  CHECK(from.outcomeOf(IBV_WR_RDMA_WRITE, kBufferBytes) == Status::BadRemoteAddress);
  --from.peer.address;
  ++from.peer.key;
  CHECK(from.outcomeOf(IBV_WR_RDMA_WRITE, 8) == Status::BadRemoteAddress);
  --from.peer.key;
  CHECK(to.buffer == std::vector(kBufferBytes, 't'));
  CHECK(from.outcomeOf(IBV_WR_RDMA_WRITE, kBufferBytes) == Status::Ok);
  CHECK(to.buffer == from.buffer);
  ibv_destroy_ah(std::exchange(to.ah, nullptr));
  CHECK(from.outcomeOf(IBV_WR_RDMA_WRITE, 8) == Status::UnknownPeer);
}

TEST_CASE_METHOD(Pair, "a send needs the right qkey and a receive that is long enough") {
  CHECK(from.outcomeOf(IBV_WR_SEND, 8) == Status::ReceiverNotReady);
  CHECK(from.outcomeOf(IBV_WR_RDMA_WRITE_WITH_IMM, 8) == Status::ReceiverNotReady);
  to.postReceive(8);
  CHECK(from.outcomeOf(IBV_WR_SEND, 9) == Status::BadRemoteLength);
  CHECK(to.awaitStatus() == Status::BadLocalLength);
  to.postReceive(8);
  CHECK(from.outcomeOf(IBV_WR_SEND, 8) == Status::Ok);
  ++from.peer.qkey;
  CHECK(from.outcomeOf(IBV_WR_SEND, 8) == Status::BadRemoteQueuePair);
}

TEST_CASE_METHOD(Pair, "a write whose answer is lost fails although it has landed") {
  CHECK(from.outcomeOf(IBV_WR_RDMA_WRITE, 0) == Status::Ok);
  setLink(1, {.losesIncoming = true});
  CHECK(from.outcomeOf(IBV_WR_RDMA_WRITE, 8) == Status::Unresponsive);
  CHECK(to.buffer[0] == 't');
  setLink(1, {.losesOutgoing = true});
  CHECK(from.outcomeOf(IBV_WR_RDMA_WRITE, 8) == Status::Unresponsive);
  CHECK(to.buffer[0] == 'f');
}

TEST_CASE_METHOD(Pair, "a write to a silent NIC waits") {
  emulator()->setDeviceTimeout(60);
  setLink(1, {.losesIncoming = true});
  from.post(IBV_WR_RDMA_WRITE, 8);
  std::this_thread::sleep_for(50ms);
  SECTION("until the link heals") {
    setLink(1, {});
    CHECK(from.awaitStatus() == Status::Ok);
  }
  SECTION("until its address handle is destroyed") {
    ibv_destroy_ah(std::exchange(from.ah, nullptr));
    CHECK(from.awaitStatus() == Status::Flushed);
  }
  SECTION("until its queue pair is destroyed, whose entries are errors of the poll") {
    ibv_destroy_qp(std::exchange(from.qp, nullptr));
    CHECK(from.awaitPoll() == EINVAL);
  }
}

TEST_CASE_METHOD(Pair, "each registration counts as pinned, in whole pages") {
  const size_t before = emulator()->peakPinnedBytes();
  ibv_mr* again = (ibv_reg_mr)(from.pd, from.buffer.data(), 1, 0);
  CHECK(emulator()->peakPinnedBytes() == before + static_cast<size_t>(getpagesize()));
  ibv_dereg_mr(again);
}

}  // namespace
}  // namespace weft::efa
