// What getProperties fills in, version by version. Speeds are in Mbit/s and latencies in microseconds.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "nccl/types.h"

namespace weft::nccl {

// The devices that NCCL has fused into one. A plain device lists itself.
template <size_t Capacity>
struct VirtualDevice {
  int ndevs;
  std::array<int, Capacity> devs;
};
static_assert(sizeof(VirtualDevice<4>) == 20 && sizeof(VirtualDevice<8>) == 36);

struct PropertiesV6 {
  const char* name;
  const char* pciPath;
  uint64_t guid;
  int ptrSupport;
  int speed;
  int port;
  float latency;
  int maxComms;
  int maxRecvs;
};
static_assert(sizeof(PropertiesV6) == 48 && offsetof(PropertiesV6, speed) == 28);
static_assert(offsetof(PropertiesV6, maxRecvs) == 44);

struct PropertiesV7 {
  const char* name;
  const char* pciPath;
  uint64_t guid;
  int ptrSupport;
  int speed;
  int port;
  float latency;
  int maxComms;
  int maxRecvs;
  DeviceType netDeviceType;
  int netDeviceVersion;
};
static_assert(sizeof(PropertiesV7) == 56 && offsetof(PropertiesV7, speed) == 28);
static_assert(offsetof(PropertiesV7, maxRecvs) == 44 && offsetof(PropertiesV7, netDeviceType) == 48);

struct PropertiesV8 {
  const char* name;
  const char* pciPath;
  uint64_t guid;
  int ptrSupport;
  int regIsGlobal;
  int speed;
  int port;
  float latency;
  int maxComms;
  int maxRecvs;
  DeviceType netDeviceType;
  int netDeviceVersion;
};
static_assert(sizeof(PropertiesV8) == 64 && offsetof(PropertiesV8, speed) == 32);
static_assert(offsetof(PropertiesV8, maxRecvs) == 48 && offsetof(PropertiesV8, netDeviceType) == 52);

struct PropertiesV9 {
  const char* name;
  const char* pciPath;
  uint64_t guid;
  int ptrSupport;
  int regIsGlobal;
  int forceFlush;
  int speed;
  int port;
  float latency;
  int maxComms;
  int maxRecvs;
  DeviceType netDeviceType;
  int netDeviceVersion;
  VirtualDevice<4> vProps;
  size_t maxP2pBytes;
  size_t maxCollBytes;
};
static_assert(sizeof(PropertiesV9) == 104 && offsetof(PropertiesV9, speed) == 36);
static_assert(offsetof(PropertiesV9, maxRecvs) == 52 && offsetof(PropertiesV9, netDeviceType) == 56);
static_assert(offsetof(PropertiesV9, vProps) == 64 && offsetof(PropertiesV9, maxP2pBytes) == 88);

using PropertiesV10 = PropertiesV9;

struct PropertiesV11 {
  const char* name;
  const char* pciPath;
  uint64_t guid;
  int ptrSupport;
  int regIsGlobal;
  int forceFlush;
  int speed;
  int port;
  float latency;
  int maxComms;
  int maxRecvs;
  DeviceType netDeviceType;
  int netDeviceVersion;
  VirtualDevice<4> vProps;
  size_t maxP2pBytes;
  size_t maxCollBytes;
  int maxMultiRequestSize;
};
static_assert(sizeof(PropertiesV11) == 112 && offsetof(PropertiesV11, speed) == 36);
static_assert(offsetof(PropertiesV11, maxRecvs) == 52 && offsetof(PropertiesV11, netDeviceType) == 56);
static_assert(offsetof(PropertiesV11, vProps) == 64 && offsetof(PropertiesV11, maxP2pBytes) == 88);
static_assert(offsetof(PropertiesV11, maxMultiRequestSize) == 104);

struct PropertiesV12 {
  const char* name;
  const char* pciPath;
  uint64_t guid;
  int ptrSupport;
  int regIsGlobal;
  int forceFlush;
  int speed;
  int port;
  float latency;
  int maxComms;
  int maxRecvs;
  DeviceType netDeviceType;
  int netDeviceVersion;
  VirtualDevice<8> vProps;
  size_t maxP2pBytes;
  size_t maxCollBytes;
  int maxMultiRequestSize;
  int16_t railId;
  int16_t planeId;
};
static_assert(sizeof(PropertiesV12) == 128 && offsetof(PropertiesV12, speed) == 36);
static_assert(offsetof(PropertiesV12, maxRecvs) == 52 && offsetof(PropertiesV12, netDeviceType) == 56);
static_assert(offsetof(PropertiesV12, vProps) == 64 && offsetof(PropertiesV12, maxP2pBytes) == 104);
static_assert(offsetof(PropertiesV12, maxMultiRequestSize) == 120 && offsetof(PropertiesV12, railId) == 124);

}  // namespace weft::nccl
