#include "coll/reducer.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/text.h"
#include "reduce/combine.h"

namespace weft::coll {

Reducer::Reducer(Transport& transport, uint32_t ranks, uint64_t allowedBytes)
    : transport_(transport),
      ranks_(ranks),
      memoryBytes_(allowedBytes),
      lines_(ranks),
      hasStarted_(ranks),
      inputs_(ranks),
      hasResult_(ranks) {}

void Reducer::admit(const Seat& seat, std::unique_ptr<Line> line) {
  if (ending_ || seat.ranks != ranks_ || seat.rank >= ranks_ || lines_[seat.rank]) return;
  lines_[seat.rank] = std::move(line);
  ++present_;
}

bool Reducer::advance() {
  bool moved = deliver();
  if (ending_) {
    if (delivered_ == combined_) part();
  } else if (!started()) {
    awaitStart();
  } else if (gather() && combined_ - delivered_ < terms_->slots) {
    combine();
    deliver();
    moved = true;
  }
  return moved;
}

void Reducer::end(Error reason) {
  if (!ending_) ending_ = std::move(reason);
}

void Reducer::awaitStart() {
  for (uint32_t rank = 0; rank < ranks_; ++rank) {
    if (!lines_[rank]) continue;
    Line& line = *lines_[rank];
    line.advance();
    const auto agrees = [&](const Start& terms) {
      hasStarted_[rank] = line.ready() && terms == terms_.value_or(terms);
      terms_ = terms;
      return hasStarted_[rank];
    };
    // After a Start, the next note is a Farewell. Shards that came before it must still be served.
    const auto note = hasStarted_[rank] ? std::nullopt : line.hear();
    if (note && !dispatch<Start>(*note, agrees)) {
      endedInOrder_ = dispatch<Farewell>(*note, [](const Farewell&) { return true; });
      return end({Status::RemoteError, base::format("rank {} left before the first shard", rank)});
    }
    if (line.fault()) return lose(rank);
  }
  if (std::all_of(hasStarted_.begin(), hasStarted_.end(), std::identity())) start();
}

void Reducer::start() {
  const uint64_t bytes = terms_->slots * slotBytes(ranks_, terms_->limitBytes);
  if (bytes > memoryBytes_) {
    return end({Status::SystemError, base::format("the group asks for {} bytes but may have {}", bytes, memoryBytes_)});
  }
  Result<std::unique_ptr<Block>> block = Block::make(transport_, bytes);
  if (!block) return end(std::move(block.error()));
  block_ = std::move(*block);
  memoryBytes_ = bytes;
  exchanges_.resize(size_t{terms_->slots} * ranks_);
  for (uint64_t shard = 0; shard < terms_->slots; ++shard) {
    for (uint32_t rank = 0; rank < ranks_; ++rank) expect(shard, rank);
  }
}

void Reducer::expect(uint64_t shard, uint32_t rank) {
  const Extent space = place(shard, rank);
  const std::array<ReceiveBuffer, 2> group{{
      {space.data + space.bytes, ShardHeader::kBytes, kHeaderTag, space.registration},
      {space.data, space.bytes, kPayloadTag, space.registration},
  }};
  exchange(shard, rank).input = lines_[rank]->receive(group);
}

bool Reducer::gather() {
  for (; gathered_ < ranks_; ++gathered_) {
    std::array<int, 2> sizes{};
    const Progress progress = lines_[gathered_]->check(exchange(combined_, gathered_).input, sizes.data());
    if (progress == Progress::Failed) lose(gathered_);
    if (progress != Progress::Done) return false;
    Result<void> accepted = accept(gathered_, static_cast<size_t>(sizes[0]), static_cast<size_t>(sizes[1]));
    if (!accepted) {
      end(std::move(accepted.error()));
      return false;
    }
  }
  return true;
}

Result<void> Reducer::accept(uint32_t rank, size_t headerBytes, size_t payloadBytes) {
  const Extent space = place(combined_, rank);
  const auto header = base::Reader({space.data + space.bytes, headerBytes}).read<ShardHeader>();
  const auto malformed = [&] {
    return failure(Status::InternalError, base::format("rank {} sent a malformed shard", rank));
  };
  if (!header || !validate(header->collective, ranks_)) return malformed();
  const auto& [index, collective, range, hasResult] = *header;
  if (rank == 0) shard_ = *header;
  if (collective != shard_.collective) {
    return failure(Status::InvalidUsage,
                   base::format("the ranks' calls differ: rank 0 started {}, but rank {} started {}",
                                describe(shard_.collective), rank, describe(collective)));
  }
  const bool sound = index == shard_.index && range == shard_.range && range.bytes <= space.bytes &&
                     range.offset <= collective.windowBytes && range.end() <= collective.windowBytes &&
                     (range.offset | range.bytes) % widthOf(collective.type) == 0;
  if (!sound || payloadBytes != givenBy(rank, collective, range).bytes) return malformed();
  inputs_[rank] = space.data;
  hasResult_[rank] = hasResult;
  return {};
}

void Reducer::combine() {
  const Collective& collective = shard_.collective;
  const Range& range = shard_.range;
  const Extent result = place(combined_, ranks_);
  const auto partOfResult = [&](const Range& part) {
    return part.bytes == 0 ? Extent{}
                           : Extent{result.data + (part.offset - range.offset), part.bytes, result.registration};
  };
  if (collective.kind == CollectiveKind::AllGather) {
    for (uint32_t rank = 0; rank < ranks_; ++rank) {
      const Extent part = partOfResult(givenBy(rank, collective, range));
      std::copy_n(inputs_[rank], part.bytes, part.data);
    }
  } else {
    reduce::combine(collective.type, collective.reduction, inputs_, result.data,
                    range.bytes / widthOf(collective.type));
  }
  // The receive first: the result lets a rank send again, and its grant should be there by then.
  for (uint32_t rank = 0; rank < ranks_; ++rank) {
    expect(combined_ + terms_->slots, rank);
    const Extent part = hasResult_[rank] ? Extent{} : partOfResult(takenBy(rank, collective, range));
    exchange(combined_, rank).result = lines_[rank]->send(kPayloadTag, part);
  }
  ++combined_;
  gathered_ = 0;
  finished_.count(collective, range.offset, range.bytes);
}

// A result that cannot be delivered is of no concern to the other ranks. That rank's next input fails too.
bool Reducer::deliver() {
  const uint64_t before = delivered_;
  while (delivered_ < combined_ &&
         lines_[deliveredTo_]->check(exchange(delivered_, deliveredTo_).result) != Progress::Pending) {
    if (++deliveredTo_ < ranks_) continue;
    deliveredTo_ = 0;
    ++delivered_;
  }
  return delivered_ != before;
}

void Reducer::lose(uint32_t rank) {
  Line& line = *lines_[rank];
  const auto note = line.hear();
  endedInOrder_ = note && dispatch<Farewell>(*note, [](const Farewell&) { return true; });
  end({Status::RemoteError, endedInOrder_ ? base::format("rank {} has left", rank)
                                          : base::format("rank {} is lost: {}", rank, line.fault()->message)});
}

// A rank is left to close its direction itself. Closing receives that it could still fill would take a fence, and on
// some providers that stalls every other group.
void Reducer::part() {
  const bool told = std::exchange(endTold_, true);
  for (std::unique_ptr<Line>& line : lines_) {
    if (!line) continue;
    if (!told) line->tell(End{Reason::of(*ending_)});
    if (!line->part()) continue;
    line.reset();
    --present_;
  }
}

Reducer::Exchange& Reducer::exchange(uint64_t shard, uint32_t rank) {
  return exchanges_[shard % terms_->slots * ranks_ + rank];
}

Extent Reducer::place(uint64_t shard, uint32_t rank) const {
  const uint64_t slot = shard % terms_->slots * slotBytes(ranks_, terms_->limitBytes);
  return block_->at(slot + rank * inputStride(terms_->limitBytes), terms_->limitBytes);
}

}  // namespace weft::coll
