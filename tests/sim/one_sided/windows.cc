#include "sim/one_sided/windows.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "stripe/packed_stripe.h"

namespace weft::sim::one_sided {
namespace {

constexpr size_t kWordBytes = sizeof(uint64_t);
constexpr std::byte kOverwritten{0x5a};

std::byte* alignDown(std::byte* data) { return data - reinterpret_cast<uintptr_t>(data) % kWordBytes; }

uint32_t sourceRank(const TransferPlan& transfer) { return transfer.isGet() ? transfer.other : transfer.caller; }
uint32_t targetRank(const TransferPlan& transfer) { return transfer.isGet() ? transfer.caller : transfer.other; }

std::span<std::byte> bytesAt(const Call& call, const Call::End& end) {
  return end.block->bytes.subspan(call.offset, call.bytes);
}

bool holdsItsBytes(const Call& call, const Call::End& end) {
  return std::memcmp(bytesAt(call, end).data(), &end.block->message[call.offset], call.bytes) == 0;
}

bool overwritesSource(const Call& call) { return call.isDone && call.transfer.kind == TransferPlan::Kind::Put; }

}  // namespace

Windows::Windows(Cluster& cluster, const Plan& plan)
    : cluster_(cluster),
      plan_(plan),
      parts_(plan.ranks.size(), std::vector<Part>(plan.windows.size())),
      words_(plan.words.size()),
      callsOf_(plan.ranks.size()),
      wordsOf_(plan.ranks.size()),
      streams_(plan.groups * plan.ranks.size() * plan.ranks.size()) {
  std::vector<Call::End> sources;
  std::vector<Call::End> targets;
  for (const TransferPlan& transfer : plan.transfers) {
    sources.push_back({transfer.isGet() ? transfer.othersWindow : transfer.callersWindow});
    targets.push_back({transfer.isGet() ? transfer.callersWindow : transfer.othersWindow});
  }
  for (uint32_t rank = 0; rank < plan.ranks.size(); ++rank) {
    for (size_t window = 0; window < plan.windows.size(); ++window) layOut(rank, window, sources, targets);
  }
  for (size_t index = 0; index < plan.transfers.size(); ++index)
    addCalls(plan.transfers[index], sources[index], targets[index]);
}

void Windows::layOut(uint32_t rank, size_t window, std::vector<Call::End>& sources, std::vector<Call::End>& targets) {
  Arena& arena = cluster_.hosts[rank].arena();
  Part& part = parts_[rank][window];
  const Content content = stripe::canPack(plan_.scenario.traits) ? Content::Floats : Content::Noise;
  const auto add = [&](size_t bytes, size_t name, size_t messageBytes, bool receives) {
    Block& block = *part.blocks.emplace_back(&arena.allocate(bytes, name, messageBytes, receives, content));
    block.comesInParts = true;
    if (plan_.windows[window].placements[rank] != Placement::Host) block.gpu = 0;
    arena.post(block);
    return &block;
  };
  for (size_t index = 0; index < words_.size(); ++index) {
    if (plan_.words[index].rank != rank || plan_.words[index].window != window) continue;
    Word& word = words_[index];
    word.data = alignDown(&add(2 * kWordBytes, index, 0, false)->bytes[kWordBytes]);
    word.start = world_.random().next();
    std::memcpy(word.data, &word.start, kWordBytes);
    wordsOf_[rank].push_back(index);
  }
  for (size_t index = 0; index < plan_.transfers.size(); ++index) {
    const TransferPlan& transfer = plan_.transfers[index];
    if (transfer.bytes == 0) continue;
    if (sourceRank(transfer) == rank && sources[index].window == window)
      sources[index].block = add(transfer.bytes, index, transfer.bytes, false);
    if (targetRank(transfer) == rank && targets[index].window == window)
      targets[index].block = add(transfer.bytes, index, transfer.bytes, true);
  }
  if (part.blocks.empty()) return;
  const std::span<std::byte> last = part.blocks.back()->bytes;
  part.bytes = {alignDown(part.blocks.front()->bytes.data()), last.data() + last.size()};
}

void Windows::addCalls(const TransferPlan& transfer, const Call::End& source, const Call::End& target) {
  const size_t parts = std::clamp<size_t>(transfer.bytes, 1, transfer.parts);
  const size_t count = transfer.kind == TransferPlan::Kind::PutTwice ? 2 * parts : parts;
  for (size_t index = 0; index < count; ++index) {
    const size_t offset = transfer.bytes * (index % parts) / parts;
    const size_t end = transfer.bytes * (index % parts + 1) / parts;
    Call& call = calls_.emplace_back(Call{transfer, calls_.size(), source, target, offset, end - offset});
    callsOf_[transfer.caller].push_back(&call);
    if (!transfer.isGet()) streamOf(transfer).calls.push_back(&call);
    parts_[transfer.caller][transfer.callersWindow].awaited.push_back(&call.isDone);
    if (call.bytes == 0) continue;
    parts_[transfer.caller][transfer.othersWindow].awaited.push_back(&call.isMade);
    parts_[transfer.other][transfer.othersWindow].awaited.push_back(&call.hasArrived);
  }
  if (transfer.word) addSignal(calls_.back(), *transfer.word);
}

void Windows::addSignal(Call& call, size_t word) {
  const WordPlan& plan = plan_.words[word];
  std::vector<Call*>& signals = words_[word].signals;
  call.word = word;
  call.round = signals.size() / plan.signalsInARound;
  call.bit = uint64_t{1} << signals.size() % plan.signalsInARound;
  signals.push_back(&call);
  parts_[call.transfer.caller][plan.window].awaited.push_back(&call.isMade);
  if (plan_.windows[plan.window].awaitsSignals) partOfWord(word).awaited.push_back(&call.hasShown);
}

Windows::Stream& Windows::streamOf(const TransferPlan& transfer) {
  const size_t ranks = plan_.ranks.size();
  return streams_[(transfer.group * ranks + transfer.caller) * ranks + transfer.other];
}

// The groups take GPU memory by its address and not as a dma-buf, so one rank can have both kinds of window.
Memory Windows::memoryOf(uint32_t rank, size_t window) const {
  const std::span<std::byte> bytes = parts_[rank][window].bytes;
  const Placement placement = plan_.windows[window].placements[rank];
  if (placement == Placement::Host) return {bytes.data(), bytes.size()};
  return {bytes.empty() ? nullptr : cluster_.hosts[rank].gpus().addressOf(bytes.data(), 0), bytes.size(),
          MemoryKind::Gpu, placement == Placement::Staged ? std::optional(DmaBuf{}) : std::nullopt};
}

uint64_t Windows::offsetOf(uint32_t rank, const Call::End& end) const {
  return end.block != nullptr ? static_cast<uint64_t>(end.block->bytes.data() - parts_[rank][end.window].bytes.data())
                              : 0;
}

uint64_t Windows::offsetOfWord(size_t word) const {
  const WordPlan& plan = plan_.words[word];
  return static_cast<uint64_t>(words_[word].data - parts_[plan.rank][plan.window].bytes.data());
}

void Windows::onDone(Call& call) {
  world_.record("c{} is done", call.name);
  call.isDone = true;
  if (call.transfer.isGet()) checkArrived(call);
  if (call.bytes > 0 && overwritesSource(call)) std::ranges::fill(bytesAt(call, call.source), kOverwritten);
}

void Windows::checkArrived(Call& call) {
  call.hasArrived = true;
  if (call.bytes == 0 || call.target.block->state != Block::State::Posted) return;
  world_.check(holdsItsBytes(call, call.target), "c{} seems to have arrived, but its bytes have not", call.name);
  // A rank that aborts may deregister a window before its puts are flushed, and then reads it no more.
  if (parts_[targetRank(call.transfer)][call.target.window].isClosing) return;
  Block part = *call.target.block;
  part.bytes = bytesAt(call, call.target);
  cluster_.hosts[targetRank(call.transfer)].gpus().checkVisible(part);
}

void Windows::watch(uint32_t rank) {
  std::vector<Call*> shown;
  for (const size_t word : wordsOf_[rank]) {
    if (!partOfWord(word).isReleased) read(word, shown);
  }
  for (const Call* signal : shown) checkAllBefore(*signal);
}

void Windows::read(size_t index, std::vector<Call*>& shown) {
  Word& word = words_[index];
  uint64_t sum = 0;
  std::memcpy(&sum, word.data, kWordBytes);
  sum -= word.start;
  if (sum == word.shown) return;
  const size_t inARound = plan_.words[index].signalsInARound;
  world_.check((sum & word.shown) == word.shown, "a signal was added twice to word {}, or taken back", index);
  for (uint64_t fresh = sum & ~word.shown; fresh != 0; fresh &= fresh - 1) {
    const auto bit = static_cast<size_t>(std::countr_zero(fresh));
    const size_t number = word.round * inARound + bit;
    if (!world_.check(bit < inARound && number < word.signals.size() && word.signals[number]->isMade,
                      "word {} shows a signal that nobody has sent", index)) {
      return;
    }
    world_.record("the signal of c{} shows", word.signals[number]->name);
    shown.emplace_back(word.signals[number])->hasShown = true;
    ++signalsShown_;
  }
  word.shown = sum;
  if (std::cmp_less(std::popcount(sum), inARound) || (word.round + 1) * inARound >= word.signals.size()) return;
  world_.record("word {} is reset", index);
  std::memset(word.data, 0, kWordBytes);
  word.start = word.shown = 0;
  ++word.round;
  ++resets_;
}

void Windows::checkAllBefore(const Call& signal) {
  auto& [calls, checked] = streamOf(signal.transfer);
  for (; checked < calls.size() && calls[checked]->name <= signal.name; ++checked) {
    Call& call = *calls[checked];
    if (call.isRefused) continue;
    checkArrived(call);
    world_.check(!call.word || call.hasShown || partOfWord(*call.word).isClosing,
                 "the signal of c{} shows before that of c{}", signal.name, call.name);
  }
}

bool Windows::isFinished(uint32_t rank, size_t window) {
  std::vector<const bool*>& awaited = parts_[rank][window].awaited;
  while (!awaited.empty() && *awaited.back()) awaited.pop_back();
  return awaited.empty();
}

void Windows::release(uint32_t rank, size_t window) {
  Part& part = parts_[rank][window];
  if (std::exchange(part.isReleased, true)) return;
  for (const Call& call : calls_) {
    if (call.bytes > 0) checkBytes(call, rank, window);
  }
  for (Block* block : part.blocks) cluster_.hosts[rank].arena().retire(*block, Block::State::Released);
}

// These are the CPU's writes, which the Arena does not see.
void Windows::checkBytes(const Call& call, uint32_t rank, size_t window) {
  if (sourceRank(call.transfer) == rank && call.source.window == window) {
    const bool isKept = overwritesSource(call)
                            ? std::cmp_equal(std::ranges::count(bytesAt(call, call.source), kOverwritten), call.bytes)
                            : holdsItsBytes(call, call.source);
    world_.check(isKept, "the source of c{} was written", call.name);
  }
  if (targetRank(call.transfer) == rank && call.target.window == window && call.hasArrived)
    world_.check(holdsItsBytes(call, call.target), "the bytes of c{} changed after they had arrived", call.name);
}

}  // namespace weft::sim::one_sided
