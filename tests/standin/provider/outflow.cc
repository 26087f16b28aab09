#include "standin/provider/outflow.h"

#include <rdma/fi_errno.h>

#include <algorithm>
#include <cstring>
#include <numeric>

#include "standin/provider/domain.h"
#include "standin/provider/endpoint.h"

namespace weft::standin {
namespace {

using namespace std::chrono_literals;

constexpr size_t kWindow = 8;
constexpr size_t kOvertakers = 4;
constexpr Time kFirstRetry = 30ms;
constexpr int kMostDoublings = 3;
constexpr Time kPauseWhenNotReady = 1ms;
constexpr Time kPatienceWithStrangers = 2s;
constexpr Time kPatience = 12s;

int errorOf(Answer answer, const Personality& personality) {
  if (!personality.isEfa()) return FI_EIO;
  return answer == Answer::BadKey ? FI_EINVAL : FI_ENOTCONN;
}

}  // namespace

uint64_t flagsOf(Kind kind) {
  if (kind == Kind::Send) return FI_MSG | FI_SEND;
  if (kind == Kind::Tagged) return FI_TAGGED | FI_SEND;
  return FI_RMA | (kind == Kind::Write ? FI_WRITE : FI_READ);
}

void Outflow::add(Transfer transfer) {
  transfer.unsent.resize(transfer.unanswered = transfer.header.packets());
  std::iota(transfer.unsent.begin(), transfer.unsent.end(), 0);
  std::shuffle(transfer.unsent.begin(), transfer.unsent.end(), endpoint_.domain.random);
  transfers_.push_back(std::move(transfer));
}

void Outflow::transmit(Time now) {
  if (flights_.empty()) heardAt_ = now;
  const bool stranger = !endpoint_.domain.nic.hasHeardFrom(transfers_.front().header.to);
  if (now - heardAt_ > (stranger ? kPatienceWithStrangers : kPatience)) {
    while (!idle()) finish(transfers_.begin(), FI_EHOSTUNREACH);
  }
  for (Flight& flight : flights_) {
    const Time retry = std::max(kFirstRetry * (1 << std::min(flight.tries, kMostDoublings)), 3 * roundTrip_);
    if (now - flight.sentAt < retry) continue;
    flight.sentAt = now;
    ++flight.tries;
    send(flight);
  }
  while (flights_.size() < kWindow) {
    const auto transfer = pick(now);
    if (transfer == transfers_.end()) return;
    send(flights_.emplace_back(Flight{transfer, transfer->unsent.back(), now, 0}));
    transfer->unsent.pop_back();
  }
}

Outflow::Transfers::iterator Outflow::pick(Time now) {
  auto chosen = transfers_.end();
  size_t skips = endpoint_.domain.random() % kOvertakers;
  for (auto transfer = transfers_.begin(); transfer != transfers_.end(); ++transfer) {
    if (transfer->unsent.empty() || now < transfer->notBefore) continue;
    chosen = transfer;
    if (skips-- == 0) break;
  }
  return chosen;
}

void Outflow::send(const Flight& flight) {
  const Transfer& transfer = *flight.transfer;
  Packet packet;
  Header& header = packet.header = transfer.header;
  header.packet = flight.packet;
  header.sentAt = flight.sentAt.count();
  header.oldestTransfer = transfers_.front().header.transfer;
  const size_t bytes = header.kind == Kind::Read ? 0 : header.packetBytes();
  if (transfer.copy) {
    std::copy(transfer.copy->begin(), transfer.copy->end(), packet.payload);
  } else {
    fetch(transfer.buffer, header.offset(), packet.payload, bytes);
  }
  endpoint_.domain.nic.send(header.to, packet, bytes);
}

void Outflow::onAnswer(const Packet& answer, Time now) {
  const Header& header = answer.header;
  const auto found = std::find_if(flights_.begin(), flights_.end(), [&](const Flight& flight) {
    return flight.transfer->header.transfer == header.transfer && flight.packet == header.packet;
  });
  heardAt_ = now;
  roundTrip_ = std::min<Time>((3 * roundTrip_ + now - Time(header.sentAt)) / 4, 100ms);
  if (found == flights_.end()) return;
  const Flight flight = *found;
  flights_.erase(found);

  Transfer& transfer = *flight.transfer;
  if (header.answer == Answer::NotReady) {
    transfer.unsent.push_back(header.packet);
    transfer.notBefore = now + kPauseWhenNotReady;
  } else if (header.answer != Answer::Taken) {
    finish(flight.transfer, errorOf(header.answer, endpoint_.domain.personality));
  } else {
    if (header.kind == Kind::Read) land(transfer.buffer, header.offset(), answer.payload, header.data, false);
    if (--transfer.unanswered == 0) finish(flight.transfer, 0);
  }
}

void Outflow::finish(Transfers::iterator transfer, int error) {
  if (transfer->copy && error == 0) {
    --endpoint_.transmitDepth;
  } else if (endpoint_.closing) {
    endpoint_.forget(transfer->buffer, transfer->context);
  } else {
    const fi_cq_data_entry fields{transfer->context, flagsOf(transfer->header.kind), 0, nullptr, 0};
    endpoint_.complete(transfer->buffer, {fields, error, &endpoint_.transmitDepth});
  }
  std::erase_if(flights_, [&](const Flight& flight) { return flight.transfer == transfer; });
  transfers_.erase(transfer);
}

void Outflow::abandon() {
  for (const Transfer& transfer : transfers_) endpoint_.forget(transfer.buffer, transfer.context);
}

}  // namespace weft::standin
