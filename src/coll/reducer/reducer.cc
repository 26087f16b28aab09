#include "coll/reducer/reducer.h"

#include <array>
#include <utility>

#include "base/assert.h"
#include "base/try.h"
#include "reduce/combine.h"

namespace weft::coll {

Reducer::Reducer(Transport& transport, uint32_t ranks, uint64_t allowedBytes)
    : transport_(transport),
      ranks_(ranks),
      memoryBytes_(allowedBytes),
      connections_(ranks),
      hasStarted_(ranks),
      saidGoodbye_(ranks),
      inputs_(ranks),
      hasResult_(ranks) {}

void Reducer::addRank(const RankInfo& sender, std::unique_ptr<Connection> connection) {
  if (endReason_ || sender.ranks != ranks_ || sender.rank >= ranks_ || connections_[sender.rank]) return;
  connections_[sender.rank] = std::move(connection);
}

bool Reducer::progress() {
  bool moved = deliver();
  if (endReason_) {
    if (delivered_ == combined_) disconnect();
  } else if (!started()) {
    receiveStarts();
  } else if (collectInputs() && combined_ - delivered_ < start_->slots) {
    combine();
    deliver();
    moved = true;
  } else if (start_->pings) {
    for (uint32_t rank = 0; rank < ranks_; ++rank) moved = readControl(rank) || moved;
  }
  return moved;
}

void Reducer::end(Error reason) {
  if (!endReason_) endReason_ = std::move(reason);
}

void Reducer::receiveStarts() {
  for (uint32_t rank = 0; rank < ranks_; ++rank) {
    if (!connections_[rank]) continue;
    Connection& connection = *connections_[rank];
    connection.progress();
    // What follows a rank's Start is left for readControl.
    if (const auto message = hasStarted_[rank] ? std::nullopt : connection.receiveControl()) {
      const std::optional<Start> start = decode<Start>(*message);
      hasStarted_[rank] = start && connection.ready() && (!start_ || start == start_);
      endedInOrder_ = decode<Goodbye>(*message).has_value();
      if (!hasStarted_[rank])
        return end({Status::RemoteError, base::format("rank {} left before the first shard", rank)});
      start_ = start;
    }
    if (connection.error()) return onRankLost(rank);
  }
  if (!std::all_of(hasStarted_.begin(), hasStarted_.end(), std::identity())) return;
  if (Result<void> allocated = allocateSlots(); !allocated) end(std::move(allocated.error()));
}

Result<void> Reducer::allocateSlots() {
  const uint64_t bytes = start_->slots * slotBytes(ranks_, start_->shardLimit);
  if (bytes > memoryBytes_)
    return fail(Status::SystemError, "the group asks for {} bytes but may have {}", bytes, memoryBytes_);
  buffer_ = WEFT_TRY(p2p::RegisteredBuffer::make(transport_, bytes));
  memoryBytes_ = bytes;
  transfers_.resize(size_t{start_->slots} * ranks_);
  for (uint64_t shard = 0; shard < start_->slots; ++shard) {
    for (uint32_t rank = 0; rank < ranks_; ++rank) postReceive(shard, rank);
  }
  return {};
}

void Reducer::postReceive(uint64_t shard, uint32_t rank) {
  const Extent space = slotSpace(shard, rank);
  const std::array<ReceiveBuffer, 2> buffers{{
      {space.data + space.bytes, ShardHeader::kBytes, kHeaderTag, space.registration},
      {space.data, space.bytes, kPayloadTag, space.registration},
  }};
  transfers(shard, rank).input = connections_[rank]->receive(buffers);
}

bool Reducer::collectInputs() {
  for (; collected_ < ranks_; ++collected_) {
    std::array<int, 2> sizes{};
    const TransferState state = connections_[collected_]->test(transfers(combined_, collected_).input, sizes.data());
    if (state == TransferState::Failed) onRankLost(collected_);
    if (state != TransferState::Done) return false;
    Result<void> accepted = checkInput(collected_, static_cast<size_t>(sizes[0]), static_cast<size_t>(sizes[1]));
    if (!accepted) {
      end(std::move(accepted.error()));
      return false;
    }
  }
  return true;
}

Result<void> Reducer::checkInput(uint32_t rank, size_t headerBytes, size_t payloadBytes) {
  const Extent space = slotSpace(combined_, rank);
  const auto header = base::Reader({space.data + space.bytes, headerBytes}).read<ShardHeader>();
  const auto malformed = [&] { return fail(Status::InternalError, "rank {} sent a malformed shard", rank); };
  if (!header || !validate(header->collective, ranks_)) return malformed();
  const auto& [index, collective, range, hasResult] = *header;
  if (rank == 0) shard_ = *header;
  if (collective != shard_.collective) {
    return fail(Status::InvalidUsage, "the ranks' calls differ: rank 0 started {}, but rank {} started {}",
                describe(shard_.collective), rank, describe(collective));
  }
  const bool valid = index == shard_.index && range == shard_.range && range.bytes <= space.bytes &&
                     range.offset <= collective.windowBytes && range.end() <= collective.windowBytes &&
                     (range.offset | range.bytes) % widthOf(collective.type) == 0;
  if (!valid || payloadBytes != inputOf(rank, collective, range).bytes) return malformed();
  inputs_[rank] = space.data;
  hasResult_[rank] = hasResult;
  return {};
}

void Reducer::combine() {
  WEFT_ASSERT(combined_ - delivered_ < start_->slots, "a result is not overwritten while it is being sent");
  const Collective& collective = shard_.collective;
  const Range& range = shard_.range;
  const Extent result = slotSpace(combined_, ranks_);
  const auto partOfResult = [&](const Range& part) {
    return part.bytes == 0 ? Extent{}
                           : Extent{result.data + (part.offset - range.offset), part.bytes, result.registration};
  };
  if (collective.kind == CollectiveKind::AllGather) {
    for (uint32_t rank = 0; rank < ranks_; ++rank) {
      const Extent part = partOfResult(inputOf(rank, collective, range));
      std::copy_n(inputs_[rank], part.bytes, part.data);
    }
  } else {
    reduce::combine(collective.type, collective.reduction, inputs_, result.data,
                    range.bytes / widthOf(collective.type));
  }
  // Post the slot's next receive before the result. The result lets the rank send again, and it then has the grant.
  for (uint32_t rank = 0; rank < ranks_; ++rank) {
    postReceive(combined_ + start_->slots, rank);
    const Extent part = hasResult_[rank] ? Extent{} : partOfResult(outputOf(rank, collective, range));
    transfers(combined_, rank).result = connections_[rank]->send(kPayloadTag, part);
  }
  ++combined_;
  collected_ = 0;
  finished_.count(collective, range.offset, range.bytes);
}

// A failed send counts as delivered, so that other ranks still get theirs. The loss shows at that rank's next input.
bool Reducer::deliver() {
  const uint64_t before = delivered_;
  while (delivered_ < combined_ &&
         connections_[deliveredTo_]->test(transfers(delivered_, deliveredTo_).result) != TransferState::Pending) {
    if (++deliveredTo_ < ranks_) continue;
    deliveredTo_ = 0;
    ++delivered_;
  }
  return delivered_ != before;
}

// Returns whether a message came. A Goodbye ends nothing yet, since that rank's shards must still be served.
bool Reducer::readControl(uint32_t rank) {
  Connection& connection = *connections_[rank];
  connection.progress();
  bool received = false;
  while (const auto message = connection.receiveControl()) {
    if (decode<Ping>(*message)) connection.sendControl(Ping{});
    if (decode<Goodbye>(*message)) saidGoodbye_[rank] = true;
    received = true;
  }
  return received;
}

void Reducer::onRankLost(uint32_t rank) {
  const Connection& connection = *connections_[rank];
  readControl(rank);
  endedInOrder_ = saidGoodbye_[rank];
  end({Status::RemoteError, endedInOrder_ ? base::format("rank {} has left", rank)
                                          : base::format("rank {} is lost: {}", rank, connection.error()->message)});
}

// Waits for each rank to close its send comm. Closing receives that a rank could still fill would take a fence, and on
// some providers a fence stalls every other group.
void Reducer::disconnect() {
  const bool sent = std::exchange(endSent_, true);
  for (std::unique_ptr<Connection>& connection : connections_) {
    if (!connection) continue;
    if (!sent) connection->sendControl(End{Reason::of(*endReason_)});
    if (connection->shutDown()) connection.reset();
  }
}

Reducer::SlotTransfers& Reducer::transfers(uint64_t shard, uint32_t rank) {
  return transfers_[shard % start_->slots * ranks_ + rank];
}

Extent Reducer::slotSpace(uint64_t shard, uint32_t rank) const {
  const uint64_t slot = shard % start_->slots * slotBytes(ranks_, start_->shardLimit);
  return buffer_->at(slot + rank * inputStride(start_->shardLimit), start_->shardLimit);
}

}  // namespace weft::coll
