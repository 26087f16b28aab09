#include "coll/pipeline.h"

#include <algorithm>
#include <utility>

namespace weft::coll {

void Pipeline::enqueue(Job& job) {
  job.cutUpTo = 0;
  job.finished = false;
  jobs_.pushBack(job);
  if (uncut_ == nullptr) uncut_ = &job;
}

Result<void> Pipeline::run(const Shape& shape, Route route) {
  const bool fits = shape == shape_.value_or(shape) && route.from <= finished_ && route.from >= replayableFrom_ &&
                    cut_ - route.from <= 2 * uint64_t{shape.inFlight};
  if (!fits) return failure(Status::InternalError, "the coordinator asks for shards that this rank does not have");
  if (!shape_) {
    Result<std::unique_ptr<Block>> headers = Block::make(transport_, 2 * size_t{shape.inFlight} * ShardHeader::kBytes);
    if (!headers) return failure(std::move(headers.error()));
    headers_ = std::move(*headers);
    ring_.resize(2 * size_t{shape.inFlight});
    shape_ = shape;
  }
  route_ = std::move(route);
  writtenOff_.assign(route_.reducers.size(), false);
  posted_ = retired_ = route_.from;
  for (const auto& line : route_.reducers) line->tell(Start{route_.slots, shape.limitBytes});
  return {};
}

void Pipeline::halt() {
  for (const auto& line : route_.reducers) line->tell(Farewell{});
  route_ = {};
  setback_.reset();
}

void Pipeline::writeOff(size_t reducer, Error error) {
  route_.reducers[reducer]->fail(std::move(error));
  writtenOff_[reducer] = true;
}

bool Pipeline::advance() {
  if (route_.reducers.empty() || setback_) return false;
  bool moved = false;
  while (retire()) moved = true;
  while (!setback_ && launch()) moved = true;
  return moved;
}

bool Pipeline::uses(const Registered& registered) const {
  return jobs_.find([&](const Job& job) { return job.input.uses(registered) || job.output.uses(registered); }) !=
         nullptr;
}

bool Pipeline::launch() {
  const uint64_t window = std::min<uint64_t>(shape_->inFlight, uint64_t{route_.slots} * route_.reducers.size());
  if (posted_ - retired_ >= window || (posted_ == cut_ && uncut_ == nullptr)) return false;
  Shard& shard = ring_[posted_ % ring_.size()];
  if (posted_ == cut_) {
    if (Result<void> made = cut(shard); !made) {
      setback_ = {std::nullopt, std::move(made.error())};
      return false;
    }
  }
  post(shard);
  ++posted_;
  return true;
}

Result<void> Pipeline::cut(Shard& shard) {
  Job& job = *uncut_;
  const uint64_t windowBytes = job.collective.windowBytes;
  const Range range{job.cutUpTo, std::min<uint64_t>(shape_->shardBytes(windowBytes), windowBytes - job.cutUpTo)};

  const Range given = givenBy(seat_.rank, job.collective, range);
  const std::optional<Extent> inPlace = job.input.inOnePiece(given);
  // Copying out of GPU memory would cost what offload gains.
  const bool keep = route_.own == nullptr && given.bytes > 0 && !job.input.onGpu();
  const bool staged = keep || !inPlace;
  const Result<Extent> input = staged ? stage(stagedInputs_, ring_.size(), cut_, given.bytes) : *inPlace;
  if (!input) return failure(input.error());
  if (staged) job.input.gather(given, input->data);
  if (!staged && given.bytes > 0) replayableFrom_ = cut_ + 1;

  const Range taken = takenBy(seat_.rank, job.collective, range);
  const std::optional<Extent> target = job.output.inOnePiece(taken);
  const Result<Extent> output = target ? *target : stage(stagedOutputs_, shape_->inFlight, cut_, taken.bytes);
  if (!output) return failure(output.error());

  shard.header = {.index = cut_++, .collective = job.collective, .range = range};
  shard.job = &job;
  shard.input = *input;
  shard.output = *output;
  shard.outputStaged = !target;
  job.cutUpTo = range.end();
  if (job.cutUpTo == windowBytes) uncut_ = jobs_.after(job);
  return {};
}

Result<Extent> Pipeline::stage(std::unique_ptr<Block>& ring, uint64_t places, uint64_t index, uint64_t bytes) {
  if (!ring) {
    Result<std::unique_ptr<Block>> block = Block::make(transport_, places * shape_->limitBytes);
    if (!block) return failure(std::move(block.error()));
    ring = std::move(*block);
  }
  return ring->at(index % places * shape_->limitBytes, bytes);
}

// In place, the result cannot land before the reducer has the whole input.
void Pipeline::post(Shard& shard) {
  Line& line = *route_.reducers[posted_ % route_.reducers.size()];
  shard.header.hasResult = shard.job == nullptr;
  const Extent header = headers_->at(posted_ % ring_.size() * ShardHeader::kBytes, ShardHeader::kBytes);
  base::Writer({header.data, header.bytes})(shard.header);

  const Extent output = shard.header.hasResult ? Extent{} : shard.output;
  const ReceiveBuffer buffer{output.data, output.bytes, kPayloadTag, output.registration};
  shard.result = line.receive({&buffer, 1});
  shard.inputSent = line.send(kPayloadTag, shard.input);
  shard.headerSent = line.send(kHeaderTag, header);
}

bool Pipeline::retire() {
  if (retired_ == posted_) return false;
  Shard& shard = ring_[retired_ % ring_.size()];
  const size_t reducer = retired_ % route_.reducers.size();
  Line& line = *route_.reducers[reducer];
  line.advance();

  int size = -1;
  const Progress result = line.check(shard.result, &size);
  if (size >= 0 && static_cast<size_t>(size) != (shard.header.hasResult ? 0 : shard.output.bytes)) {
    line.fail({Status::RemoteError, "a result has the wrong size"});
    shard.result.progress = Progress::Failed;
    return true;
  }
  const Progress header = line.check(shard.headerSent);
  const Progress input = line.check(shard.inputSent);
  // A result proves that the sends arrived, even if the line failed before they were confirmed.
  const bool refused = header == Progress::Failed || input == Progress::Failed;
  if (result != Progress::Done || header == Progress::Pending || input == Progress::Pending) {
    if (result == Progress::Failed || (result == Progress::Pending && refused) || writtenOff_[reducer]) blame(reducer);
    return false;
  }

  // Once its collective is done, a rank may exit. So it is not done until our reducer has served the others.
  if (route_.own != nullptr && reducer == route_.ownIndex) {
    if (route_.own->delivered() == ownRetired_) return false;
    ++ownRetired_;
  }
  if (shard.job != nullptr) finish(shard);
  ++retired_;
  return true;
}

void Pipeline::finish(Shard& shard) {
  Job& job = *std::exchange(shard.job, nullptr);
  const Range& range = shard.header.range;
  if (shard.outputStaged) job.output.scatter(takenBy(seat_.rank, job.collective, range), shard.output.data);
  ++finished_;
  if (range.end() < job.collective.windowBytes) return;
  job.unlink();
  job.finished = true;
}

void Pipeline::blame(size_t reducer) {
  Line& line = *route_.reducers[reducer];
  setback_ = {reducer, *line.fault()};
  const auto note = line.hear();
  if (!note) return;
  dispatch<End>(*note, [&](const End& end) {
    setback_->error = end.reason.error();
    setback_->explained = true;
    if (end.reason.status == Status::InvalidUsage) setback_->reducer.reset();
    return true;
  });
}

}  // namespace weft::coll
