// Helpers that build the tables of each ABI version at compile time.
#pragma once

#include <algorithm>
#include <array>
#include <type_traits>

#include "abi/barrier.h"
#include "abi/net_calls.h"
#include "nccl/properties.h"

namespace weft::abi {

// The name in every exported table. NCCL reads it before it calls anything, so it is written when the library loads.
inline constinit std::array<char, 16> networkName{};

template <int Version, class Properties>
void copyProperties(const nccl::PropertiesV12& from, Properties& to) {
  to = {};
  to.name = from.name;
  to.pciPath = from.pciPath;
  to.guid = from.guid;
  to.ptrSupport = from.ptrSupport;
  to.speed = from.speed;
  to.port = from.port;
  to.latency = from.latency;
  to.maxComms = from.maxComms;
  to.maxRecvs = from.maxRecvs;
  if constexpr (Version >= 7) {
    to.netDeviceType = from.netDeviceType;
    to.netDeviceVersion = from.netDeviceVersion;
  }
  if constexpr (Version >= 8) to.regIsGlobal = from.regIsGlobal;
  if constexpr (Version >= 9) {
    to.forceFlush = from.forceFlush;
    to.vProps.ndevs = from.vProps.ndevs;
    std::copy_n(from.vProps.devs.begin(), to.vProps.devs.size(), to.vProps.devs.begin());
    to.maxP2pBytes = from.maxP2pBytes;
    to.maxCollBytes = from.maxCollBytes;
  }
  if constexpr (Version >= 11) to.maxMultiRequestSize = from.maxMultiRequestSize;
}

template <class Table>
Status initV6(nccl::Logger logger) {
  return initPermanently(Table::kVersion, logger);
}

template <int Version, class Properties>
Status describeOlder(Status (*describe)(int, nccl::PropertiesV12*), int device, Properties* properties) {
  if (properties == nullptr) return describe(device, nullptr);
  nccl::PropertiesV12 newest{};
  const Status status = describe(device, &newest);
  copyProperties<Version>(newest, *properties);
  return status;
}

template <class Table>
Status getOlderProperties(int device, typename Table::Properties* properties) {
  return describeOlder<Table::kVersion>(getProperties, device, properties);
}

// Fills a slot with whichever variant has its signature. If none has, this does not compile.
template <auto Variant, auto... Others, class... Args>
constexpr void fill(nccl::Result (*&slot)(Args...)) {
  if constexpr (std::is_same_v<decltype(Variant), Status (*)(Args...)>) {
    slot = Entry<Variant>::call;
  } else {
    fill<Others...>(slot);
  }
}

}  // namespace weft::abi
