#include "functional/harness/gray_fault.h"

namespace weft::functional {
namespace {

constexpr int kIpHeaderBytes = 20;
// Packets up to this size may end in a header of libfabric's own, which is not Weft's to guard.
constexpr int kLargestBareHeader = 100;
constexpr int kLargestSmallPacket = 200;

constexpr const char* kConnection = "ip saddr . tcp sport . ip daddr . tcp dport";
constexpr const char* kReverseConnection = "ip daddr . tcp dport . ip saddr . tcp sport";

// Behind TCP's 32 bytes, libfabric's header has version 3, operation 4 and a size of 48 bytes.
constexpr const char* kIsWriteHeader = "@th,256,16 0x0304 @th,304,8 48";
constexpr const char* kThirdByteOfAddress = "@th,464,16";  // and the fourth

std::string nft(const std::string& lines) { return text("nft -f - <<END\n", lines, "END\n"); }

// The burst is small, or it would hide the rate from small messages for seconds.
std::string slowQueue(const std::string& device, double mbits) {
  return text("tc qdisc replace dev ", device, " root tbf rate ", static_cast<int>(mbits * 1000),
              "kbit burst 64k latency 20ms\n");
}

// A veth leaves TCP's checksum to an offload that never runs, so the receiver accepts the change.
std::string overwrite(int offsetInSegment) { return text("@th,", 8 * offsetInSegment, ",16 set 0xdead"); }

std::string oneIn(int count) { return text("numgen inc mod ", count, " == 0"); }

}  // namespace

GrayFault::GrayFault(const Network& network, Port port, const Impairment& impairment)
    : network_(network), port_(port), impairment_(impairment), name_(switchPortName(port.host, port.nic)) {
  trace(text("impairing ", name_));
  begin();
  if (impairment.flapsEvery > 0) flapper_ = std::thread([this] { flap(); });
}

GrayFault::~GrayFault() {
  ending_ = true;
  if (flapper_.joinable()) {
    flapper_.join();
  } else {
    end();
  }
  trace(text("healed ", name_));
}

void GrayFault::flap() const {
  for (;; begin()) {
    sleepFor(impairment_.flapsEvery);
    end();
    if (!ending_) sleepFor(impairment_.flapsEvery);
    if (ending_) return;
  }
}

std::string GrayFault::rules() const {
  const Impairment& what = impairment_;
  const std::string add = text("add rule bridge ", name_, " fault ");
  const std::string incoming = text(add, "oifname ", name_, " ip protocol tcp ");
  std::string lines;
  for (const auto& [side, percent] : {std::pair("oifname ", what.lossIn), std::pair("iifname ", what.lossOut)}) {
    if (percent == 0) continue;
    lines += text(add, side, name_, " meta length > ", what.losesAbove,
                  " numgen random mod 1000 <= ", static_cast<int>(percent * 10) - 1, " counter drop\n");
  }
  if (what.corruptsLarge > 0)
    lines += text(incoming, "ip length > 4000 ", oneIn(what.corruptsLarge), " counter ", overwrite(2000), "\n");
  // An offset cannot count from the end, so each length has a rule.
  for (int length = kLargestBareHeader + 1; what.corruptsSmall > 0 && length <= kLargestSmallPacket; ++length) {
    lines += text(incoming, "ip length ", length, " numgen random mod ", what.corruptsSmall, " == 0 counter ",
                  overwrite(length - kIpHeaderBytes - 2), "\n");
  }
  if (what.misplacesWrites > 0) {
    // In turn to the first 64 KiB of its region, and to 320 KiB into it.
    for (const int turn : {0, 1}) {
      lines +=
          text(incoming, kIsWriteHeader, " numgen inc mod ", 2 * what.misplacesWrites,
               " == ", turn * what.misplacesWrites + 1, " counter ", kThirdByteOfAddress, " set ", turn * 0x500, "\n");
    }
  }
  // The packet itself still arrives. It is full and not pushed, so more of its message is to come.
  if (what.silencesConnections > 0) {
    lines += text(incoming, "ip length ", kHostMtu, " tcp flags & psh == 0 ", oneIn(what.silencesConnections),
                  " counter add @silenced { ", kConnection, " } add @silenced { ", kReverseConnection, " }\n");
  }
  return lines;
}

void GrayFault::begin() const {
  const Impairment& what = impairment_;
  std::string script;
  if (const std::string lines = rules(); !lines.empty()) {
    const std::string table = text(" bridge ", name_);
    script += nft(text("add table", table, "\nadd set", table,
                       " silenced { type ipv4_addr . inet_service . ipv4_addr . inet_service; flags dynamic; }\n",
                       "add chain", table, " silence { type filter hook forward priority 0; }\n",  //
                       "add chain", table, " fault { type filter hook forward priority 1; }\n",    //
                       "flush chain", table, " silence\n",                                         //
                       "add rule", table, " silence ", kConnection, " @silenced drop\n", lines));
  }
  if (what.mtu > 0) script += text("ip link set ", name_, " mtu ", what.mtu, "\n");
  if (what.mbitsIn > 0) script += slowQueue(name_, what.mbitsIn);
  if (what.noCarrier) script += text("ip link set ", name_, " down\n");
  if (!script.empty()) network_.onSwitches(script);
  if (what.mbitsOut > 0) network_.onHost(port_.host, slowQueue(network_.nics()[port_.nic].name, what.mbitsOut));
}

void GrayFault::end() const {
  const Impairment& what = impairment_;
  std::string script;
  if (!rules().empty()) script += text("nft flush chain bridge ", name_, " fault\n");
  if (what.mtu > 0) script += text("ip link set ", name_, " mtu ", kHostMtu, "\n");
  if (what.mbitsIn > 0) script += text("tc qdisc del dev ", name_, " root\n");
  // Asking about the link makes the kernel pass the change on at once.
  if (what.noCarrier) script += text("ip link set ", name_, " up; ip link show ", name_, " >/dev/null\n");
  if (!script.empty()) network_.onSwitches(script);
  const Nic& nic = network_.nics()[port_.nic];  // the hosts are alike
  if (what.noCarrier) network_.onHost(port_.host, text("ip link show ", nic.name, " >/dev/null"));
  if (what.mbitsOut > 0) network_.onHost(port_.host, text("tc ", network_.shaping(port_.nic, nic.mbits)));
}

void GrayFault::awaitHit(Place place) const {
  network_.onSwitches(text("for try in $(seq 100); do nft list chain bridge ", name_,
                           " fault | grep -q 'counter packets [1-9]' && exit; sleep 0.2; done; ",
                           "echo 'the fault has met no packet'; exit 1"),
                      place);
}

}  // namespace weft::functional
