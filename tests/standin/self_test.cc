// Checks that the stand-in catches each breach of its rules. Every case runs twice, in a process of its own: once
// correctly, which must pass, and once with one mistake, which must abort with a report of that rule.
#include <rdma/fi_errno.h>
#include <rdma/fi_ext.h>
#include <rdma/fi_tagged.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>

#include "standin/rig.h"

namespace weft::standin {
namespace {

struct Case {
  const char* rule;  // null for a case that checks the stand-in's own behaviour, and runs only once
  const char* name;
  void (*run)(bool wrong);
};

// Spoils a write that would otherwise succeed.
template <class Spoil>
void writeWith(const char* machine, bool wrong, Spoil spoil, uint64_t flags = 0) {
  Rig rig(machine);
  rig.prepareWrite();
  if (wrong) spoil(rig);
  rig.finish(rig.write, flags);
  must(rig.target[0] != 's');
}

void expectReordering(bool /*wrong*/) {
  constexpr size_t kMessages = 200;
  Rig rig("efa-direct");
  for (size_t i = 0; i < kMessages; ++i) rig.send(8);
  for (size_t i = 0; i < kMessages; ++i) rig.receive(8);
  size_t inOrder = 0;
  for (size_t i = 0; i < kMessages; ++i) inOrder += rig.from.await().op_context == &rig.contexts[i] ? 1U : 0U;
  must(inOrder == kMessages);
}

void expectNoEntriesForTheUnprepared(bool /*wrong*/) {
  constexpr int kEfa = FI_MR_ALLOCATED | FI_MR_VIRT_ADDR | FI_MR_PROV_KEY;
  const auto fabric = [](uint64_t caps, uint64_t mode, int mrMode) {
    const fi_info* info = ask("efa-direct", FI_MSG | FI_RMA | caps, mode, mrMode);
    return std::string(info != nullptr ? info->fabric_attr->name : "");
  };
  must(fabric(0, FI_CONTEXT2, kEfa | FI_MR_LOCAL) != "efa-direct");
  must(fabric(FI_TAGGED, FI_CONTEXT2, kEfa | FI_MR_LOCAL) != "efa");
  must(fabric(0, 0, kEfa | FI_MR_LOCAL) != "efa");
  must(fabric(0, FI_CONTEXT2, kEfa) != "efa");
  must(!fabric(0, FI_CONTEXT2, kEfa & ~FI_MR_PROV_KEY).empty());
}

void expectAnErrorFromAClosedEndpoint(bool /*wrong*/) {
  Rig rig("efa");
  must(fi_close(&rig.to.endpoint->fid));
  must(fi_writemsg(rig.from.endpoint, &rig.prepareWrite(), 0));
  must(rig.from.await().err != FI_ENOTCONN || rig.target[0] != 0);
}

// The send has no receive, and so never ends.
void expectACloseThatWaits(bool /*wrong*/) {
  setenv("STANDIN_RELEASE", "2.6", 1);
  const Rig rig("cxi");
  must(fi_close(&rig.sourceRegion->fid));
  must(fi_send(rig.from.endpoint, rig.source.data(), 8, nullptr, rig.peer, nullptr));
  const auto start = std::chrono::steady_clock::now();
  must(fi_close(&rig.from.endpoint->fid));
  must(std::chrono::steady_clock::now() - start < std::chrono::seconds(3));
}

// clang-format off
const std::vector<Case> kCases{
  {"contexts", "none", [](bool wrong) { writeWith("efa-direct", wrong, [](Rig& it) { it.write.context = nullptr; }); }},
  {"contexts", "lent twice", [](bool wrong) {
    Rig rig("efa-direct");
    rig.receive(8);
    rig.prepareWrite().context = &rig.contexts[wrong ? 0 : 1];
    rig.finish(rig.write);
  }},
  {"contexts", "too short", [](bool wrong) {
    Rig rig("efa-direct");
    rig.send(8);
    if (wrong) rig.contexts[0].internal[7] = nullptr;
    rig.receive(8);
    must(rig.from.await().err);
  }},
  {"descriptors", "none", [](bool wrong) { writeWith("efa-direct", wrong, [](Rig& it) { it.descriptor = nullptr; }); }},
  {"descriptors", "of another buffer", [](bool wrong) {
    writeWith("efa", wrong, [](Rig& it) { it.descriptor = fi_mr_desc(it.targetRegion); });
  }},
  {"descriptors", "closed under a post", [](bool wrong) {
    Rig rig("efa");
    if (wrong) rig.receive(8);
    must(fi_close(&rig.targetRegion->fid));
  }},
  {"keys", "not the provider's", [](bool wrong) { writeWith("efa", wrong, [](Rig& it) { it.remote.key = 2; }); }},
  {"keys", "too wide", [](bool wrong) { Rig rig("cxi"); rig.expose(rig.target, wrong ? 1UL << 32 : 3, nullptr); }},
  {"keys", "used twice", [](bool wrong) { Rig rig("cxi"); rig.expose(rig.target, wrong ? 2 : 3, nullptr); }},
  {"address mode", "an offset", [](bool wrong) { writeWith("efa", wrong, [](Rig& it) { it.remote.addr = 0; }); }},
  {"address mode", "an address", [](bool wrong) {
    writeWith("cxi", wrong, [](Rig& it) { it.remote.addr = reinterpret_cast<uintptr_t>(it.target.data()); });
  }},
  {"bound registrations", "not bound", [](bool wrong) {
    writeWith("cxi", wrong, [](Rig& it) { it.expose(it.target, it.remote.key = 3, nullptr); });
  }},
  {"bound registrations", "bound elsewhere", [](bool wrong) {
    writeWith("cxi", wrong, [](Rig& it) { it.expose(it.target, it.remote.key = 3, &it.from); });
  }},
  {"bound registrations", "outlives its endpoint", [](bool wrong) {
    const Rig rig("cxi");
    if (!wrong) must(fi_close(&rig.targetRegion->fid));
    must(fi_close(&rig.to.endpoint->fid));
  }},
  {"completion data", "33 bits", [](bool wrong) {
    writeWith("efa", wrong, [](Rig& it) { it.write.data = 1UL << 32; }, FI_REMOTE_CQ_DATA);
  }},
  {"completion data", "on cxi", [](bool wrong) { Rig rig("cxi"); rig.finish(rig.prepareWrite(), wrong ? FI_REMOTE_CQ_DATA : 0); }},
  {"size limits", "a send", [](bool wrong) {
    Rig rig("efa-direct");
    rig.receive(Rig::kBytes);
    rig.send(wrong ? 8929 : 8928);
    must(rig.from.await().err);
  }},
  {"size limits", "an inject", [](bool wrong) {
    const Rig rig("cxi");
    must(fi_inject(rig.from.endpoint, rig.source.data(), rig.info->tx_attr->inject_size + (wrong ? 1 : 0), rig.peer));
  }},
  {"size limits", "a receive", [](bool wrong) {
    Rig rig("efa");
    rig.receive(8);
    rig.send(wrong ? 9 : 8);
    must(rig.to.await().err);
  }},
  {"tags", "49 bits", [](bool wrong) {
    Rig rig("cxi");
    must(fi_trecv(rig.to.endpoint, rig.target.data(), 8, nullptr, FI_ADDR_UNSPEC, 1UL << (wrong ? 48 : 47), 0, nullptr));
  }},
  {"capabilities", "tags on efa-direct", [](bool wrong) {
    Rig rig(wrong ? "efa-direct" : "efa");
    must(fi_trecv(rig.to.endpoint, rig.target.data(), 8, fi_mr_desc(rig.targetRegion), FI_ADDR_UNSPEC, 1, 0, rig.newContext()));
  }},
  {"addresses", "an unknown initiator", [](bool wrong) {
    Rig rig("efa-direct");
    const End stranger(rig.domain, rig.info, 0);
    if (!wrong) rig.to.learn(stranger);
    rig.prepareWrite().addr = stranger.learn(rig.to);
    must(fi_writemsg(stranger.endpoint, &rig.write, 0));
    must(stranger.await().err);
  }},
  {"addresses", "removed under a post", [](bool wrong) {
    Rig rig("efa");
    if (wrong) rig.send(8);
    must(fi_av_remove(rig.from.av, &rig.peer, 1, 0));
  }},
  {"options", "after fi_enable", [](bool wrong) {
    const Rig rig("efa");
    fid_ep* fresh = nullptr;
    must(fi_endpoint(rig.domain, rig.info, &fresh, nullptr));
    const size_t retries = 3;
    fi_setopt(&(wrong ? rig.to.endpoint : fresh)->fid, FI_OPT_ENDPOINT, FI_OPT_EFA_RNR_RETRY, &retries, sizeof retries);
  }},
  {"options", "of another provider", [](bool wrong) {
    size_t retries = 0;
    size_t size = sizeof retries;
    fi_getopt(&Rig(wrong ? "cxi" : "efa").to.endpoint->fid, FI_OPT_ENDPOINT, FI_OPT_EFA_RNR_RETRY, &retries, &size);
  }},
  {"queue size", "overrun by immediate data", [](bool wrong) {
    Rig rig("efa-direct", 4);
    for (int i = 0; i < (wrong ? 5 : 4); ++i) rig.finish(rig.prepareWrite(), FI_REMOTE_CQ_DATA);
  }},
  {"closing order", "a queue first", [](bool wrong) {
    const Rig rig("efa");
    if (!wrong) must(fi_close(&rig.to.endpoint->fid));
    must(fi_close(&rig.to.queue->fid));
  }},
  {"threading", "two in a domain", [](bool wrong) {
    const Rig rig("cxi");
    const auto poll = [&] { for (fi_cq_data_entry entry{}; fi_cq_read(rig.to.queue, &entry, 1) < 0 && wrong;) continue; };
    std::thread other(poll);
    if (wrong) poll();
    other.join();
  }},
  {nullptr, "messages overtake each other", expectReordering},
  {nullptr, "fi_getinfo wants the modes offered", expectNoEntriesForTheUnprepared},
  {nullptr, "a closed endpoint takes no write", expectAnErrorFromAClosedEndpoint},
  {nullptr, "closing on cxi waits for transmits", expectACloseThatWaits},
};
// clang-format on

bool behaves(const Case& tried, bool wrong) {
  std::array<int, 2> output{};
  must(pipe(output.data()));
  const pid_t child = fork();
  if (child == 0) {
    const rlimit noCore{};
    setrlimit(RLIMIT_CORE, &noCore);
    dup2(output[1], STDERR_FILENO);
    alarm(30);
    tried.run(wrong);
    _exit(0);
  }
  close(output[1]);
  std::string said;
  for (char letter = 0; read(output[0], &letter, 1) == 1;) said += letter;
  close(output[0]);
  int status = 0;
  waitpid(child, &status, 0);
  const bool caught =
      wrong && WIFSIGNALED(status) && said.starts_with(std::string("stand-in: breach of ") + tried.rule);
  if (wrong ? caught : status == 0) return true;
  std::fprintf(stderr, "FAILED %s (%s), done %s: status %d, %s\n", tried.rule != nullptr ? tried.rule : "behaviour",
               tried.name, wrong ? "wrongly" : "rightly", status, said.c_str());
  return false;
}

}  // namespace
}  // namespace weft::standin

int main() {
  using namespace weft::standin;
  const auto failures = std::count_if(kCases.begin(), kCases.end(), [](const Case& tried) {
    return !behaves(tried, false) || (tried.rule != nullptr && !behaves(tried, true));
  });
  std::printf("%td of %zu cases failed\n", failures, kCases.size());
  return failures == 0 ? 0 : 1;
}
