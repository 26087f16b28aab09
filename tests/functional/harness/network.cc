#include "functional/harness/network.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <sched.h>
#include <spawn.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cinttypes>
#include <cstdio>
#include <cstring>

#include "efa/control.h"
#include "functional/harness/options.h"

namespace weft::functional {
namespace {

constexpr int kSegments = 9;
constexpr const char* kKeptSwitches = "/dev/switches";

bool exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

int openNamespace(const std::string& path = "/proc/thread-self/ns/net") {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  CHECK(descriptor >= 0);
  return descriptor;
}

// A shell command that runs many lines in one process of `tool`.
std::string batch(const char* tool, const std::string& lines) {
  return lines.empty() ? "" : text(tool, " -batch - >/dev/null <<END\n", lines, "END\n");
}

// Brings the calling thread back to the network namespace that it was in.
class Excursion {
 public:
  Excursion() = default;
  Excursion(const Excursion&) = delete;
  Excursion& operator=(const Excursion&) = delete;
  ~Excursion() {
    CHECK_EQ(setns(home_, CLONE_NEWNET), 0);
    close(home_);
  }

 private:
  int home_ = openNamespace();
};

// A veth answers ARP so soon that rdma_cm can miss it, and then waits 2 s. Datagrams to the discard port ask first.
void findNeighbours(const Nics& nics, int hosts) {
  for (const Nic& nic : nics) {
    const int asker = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    CHECK_EQ(setsockopt(asker, SOL_SOCKET, SO_BINDTODEVICE, nic.name.c_str(), static_cast<socklen_t>(nic.name.size())),
             0);
    for (int host = 0; host < hosts; ++host) {
      const sockaddr_in discard{AF_INET, htons(9), {inet_addr(railAddress(host, nic.segment).c_str())}, {}};
      sendto(asker, "", 0, 0, reinterpret_cast<const sockaddr*>(&discard), sizeof discard);
    }
    close(asker);
  }
}

void withEmulatedLink(const Nic& nic, const std::function<void(efa::Link&)>& use) {
  if (efa::emulator() != nullptr) efa::emulator()->withLink(nic.address, use);
}

// An EFA NIC has no carrier to lose, so all faults are silence to it.
void setEmulatedFault(const Nic& nic, Fault fault, bool isCut) {
  withEmulatedLink(nic, [&](efa::Link& link) {
    link.losesIncoming = isCut;
    if (fault != Fault::Deaf) link.losesOutgoing = isCut;
  });
}

struct Descriptor {
  pid_t process;
  int number;

  [[nodiscard]] std::string path() const { return text("/proc/", process, "/fd/", number); }
};

}  // namespace

std::string railAddress(int host, int index) { return text("10.77.", index, ".", host + 1); }

std::string hostName(int host) { return text("node-", host); }

std::string switchPortName(int host, size_t nic) { return text("host", host, "port", nic); }

Nic rail(const Rank& host, int index, int mbits) {
  return {text("rail", index), railAddress(host.index(), index) + "/24", index, mbits};
}

Nics rails(const Rank& host, int count, int mbits) {
  Nics nics;
  for (int index = 0; index < count; ++index) nics.push_back(rail(host, index, mbits));
  return nics;
}

void shell(const std::string& command, Place place) {
  std::string program = "/bin/sh";
  std::string flags = "-ec";
  std::string script = "PATH=$PATH:/usr/sbin:/sbin; unset LD_LIBRARY_PATH; " + command;
  const std::array<char*, 4> arguments = {program.data(), flags.data(), script.data(), nullptr};
  pid_t child = 0;
  CHECK_EQ(posix_spawn(&child, program.c_str(), nullptr, nullptr, arguments.data(), environ), 0);
  int status = 0;
  if (waitpid(child, &status, 0) != child || status != 0) fail(text("this failed: ", command), place);
}

void isolateNetwork() {
  if (onSoftRoce()) return CHECK_EQ(unshare(CLONE_NEWUTS), 0);
  if (unshare(CLONE_NEWNET | CLONE_NEWNS | CLONE_NEWUTS) != 0) {
    fail(text("cannot make namespaces (", std::strerror(errno), "); run this under 'unshare --map-root-user'"));
  }
  // /sys shows the interfaces of whoever mounted it. Some containers forbid a new mount, and the plugin must cope.
  if (mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0) {
    mount("sysfs", "/sys", "sysfs", 0, nullptr);
    // libfabric's verbs provider reads all of this as it loads, which costs each process more than most cases do.
    mount("/dev/null", "/proc/kallsyms", nullptr, MS_BIND, nullptr);
  }
  shell("ip link set lo up");
}

Network::Network(Rank& self, Nics nics) : host_(self.index()), nics_(std::move(nics)) {
  isolateNetwork();
  const std::string name = hostName(host_);
  CHECK_EQ(sethostname(name.data(), name.size()), 0);

  if (host_ == 0) createSwitches();
  const Descriptor original = self.broadcast(Descriptor{getpid(), switches_});
  if (host_ == 0) {
    for (int other = 1; other < self.count(); ++other)
      hosts_.push_back(openNamespace(text("/proc/", self.hear<pid_t>(other), "/ns/net")));
  } else {
    switches_ = openNamespace(original.path());
    self.tell(0, getpid());
  }
  if (onSoftRoce()) {
    for (Nic& nic : nics_) nic.name += text("h", host_);
  }
  if (!nics_.empty()) plugIn();
  if (!nics_.empty() && onSoftRoce()) setUpSoftRoce();
  self.barrier();
  if (onSoftRoce()) findNeighbours(nics_, self.count());
}

Network::~Network() {
  close(switches_);
  for (const int host : hosts_) close(host);
}

void Network::createSwitches() {
  if (onSoftRoce() && exists(kKeptSwitches)) {
    switches_ = openNamespace(kKeptSwitches);
    return;
  }
  const Excursion excursion;
  CHECK_EQ(unshare(CLONE_NEWNET), 0);
  switches_ = openNamespace();
  shell(text("seq -f 'link add name switch%g up type bridge' 0 ", kSegments - 1, " | ip -batch -"));
  if (onSoftRoce()) shell(text("touch ", kKeptSwitches, "; mount --bind /proc/self/ns/net ", kKeptSwitches));
}

void Network::plugIn() const {
  std::string hostSide;
  std::string switchSide;
  std::string shapes;
  // The kernel passes on a change of carrier up to a second late, unless it is asked about that very link.
  std::string carriers;
  for (size_t nic = 0; nic < nics_.size(); ++nic) {
    const auto& [name, address, segment, mbits] = nics_[nic];
    if (!onSoftRoce() || !exists("/sys/class/net/" + name)) {
      hostSide += text("link add name ", name, " mtu ", kHostMtu, " up type veth peer name ", switchPort(nic), " mtu ",
                       kHostMtu, " netns ", Descriptor{getpid(), switches_}.path(), "\naddress add ", address, " dev ",
                       name, contains(address, ":") ? " nodad\n" : "\n");
    }
    switchSide +=
        text("link set ", switchPort(nic), " master switch", segment, " up\nlink show ", switchPort(nic), "\n");
    carriers += text("link show ", name, "\n");
    if (mbits > 0) shapes += shaping(nic, mbits);
    withEmulatedLink(nics_[nic], [&](efa::Link& link) { link = {.mbits = nics_[nic].mbits}; });
  }
  shell(batch("ip", hostSide) + batch("tc", shapes));
  onSwitches(batch("ip", switchSide));
  shell(batch("ip", carriers));
}

void Network::setUpSoftRoce() {
  std::string names;
  for (size_t nic = 0; nic < nics_.size(); ++nic) {
    const std::string& name = nics_[nic].name;
    if (!exists("/sys/class/infiniband/" + name)) {
      shell(text("rdma link add ", name, " type rxe netdev ", name));
    } else {
      onSwitches(text("tc qdisc del dev ", switchPort(nic), " root 2>/dev/null || true"));  // undoes Fault::Deaf
      if (nics_[nic].mbits == 0) shell(text("tc qdisc del dev ", name, " root 2>/dev/null || true"));
    }
    trafficBefore_.push_back(traffic(nic));
    names += text(names.empty() ? "=" : ",", name);
  }
  setVariable("WEFT_NICS", names);
}

void Network::disableSegmentationOffload() const {
  std::string lines;
  for (const Nic& nic : nics_) lines += text("link set ", nic.name, " gso_max_segs 1\n");
  shell(batch("ip", lines));
}

void Network::onSwitches(const std::string& command, Place place) const {
  const Excursion excursion;
  CHECK_EQ(setns(switches_, CLONE_NEWNET), 0);
  shell(command, place);
}

void Network::onHost(int host, const std::string& command) const {
  if (host == host_) return shell(command);
  const Excursion excursion;
  CHECK_EQ(setns(hosts_.at(static_cast<size_t>(host - 1)), CLONE_NEWNET), 0);
  shell(command);
}

std::string Network::switchPort(size_t nic) const { return switchPortName(host_, nic); }

void Network::cut(size_t nic, Fault fault) const {
  trace(text("cutting ", nics_[nic].name));
  setEmulatedFault(nics_[nic], fault, true);
  switch (fault) {
    case Fault::NoCarrier:
      return onSwitches(text("ip link set ", switchPort(nic), " down"));
    case Fault::SetDown:
      return shell(text("ip link set ", nics_[nic].name, " down"));
    case Fault::Silent:
      return onSwitches(text("ip link set ", switchPort(nic), " nomaster"));
    case Fault::Deaf:
      return onSwitches(text("tc qdisc add dev ", switchPort(nic), " root pfifo limit 0"));
  }
}

void Network::heal(size_t nic, Fault fault) const {
  trace(text("healing ", nics_[nic].name));
  setEmulatedFault(nics_[nic], fault, false);
  switch (fault) {
    case Fault::NoCarrier:
      return onSwitches(text("ip link set ", switchPort(nic), " up"));
    case Fault::SetDown:
      return shell(text("ip link set ", nics_[nic].name, " up"));
    case Fault::Silent:
      return onSwitches(text("ip link set ", switchPort(nic), " master switch", nics_[nic].segment));
    case Fault::Deaf:
      return onSwitches(text("tc qdisc del dev ", switchPort(nic), " root"));
  }
}

void Network::shape(size_t nic, int mbits) const {
  shell(batch("tc", shaping(nic, mbits)));
  withEmulatedLink(nics_[nic], [&](efa::Link& link) { link.mbits = mbits; });
}

std::string Network::shaping(size_t nic, int mbits) const {
  return text("qdisc replace dev ", nics_[nic].name, " root tbf rate ", mbits, "mbit burst 128k latency 20ms\n");
}

Traffic Network::traffic(size_t nic) const {
  std::FILE* table = std::fopen("/proc/thread-self/net/dev", "re");
  CHECK(table != nullptr);
  const std::string row = " " + nics_[nic].name + ": %" SCNu64 " %*u %*u %*u %*u %*u %*u %*u %" SCNu64;
  Traffic traffic;
  bool found = false;
  for (std::array<char, 512> line{}; !found && std::fgets(line.data(), line.size(), table) != nullptr;) {
    found = std::sscanf(line.data(), row.c_str(), &traffic.received, &traffic.sent) == 2;
  }
  std::fclose(table);
  CHECK(found);
  withEmulatedLink(nics_[nic], [&](const efa::Link& link) { traffic = {link.receivedBytes, link.sentBytes}; });
  if (nic >= trafficBefore_.size()) return traffic;
  return {traffic.received - trafficBefore_[nic].received, traffic.sent - trafficBefore_[nic].sent};
}

}  // namespace weft::functional
