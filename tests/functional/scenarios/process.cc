#include "functional/scenarios/process.h"

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>

#include "efa/control.h"
#include "functional/scenarios/scenario.h"

namespace weft::functional {
namespace {

std::vector<int> numbersIn(const char* folder) {
  DIR* listing = opendir(folder);
  CHECK(listing != nullptr);
  std::vector<int> numbers;
  while (const dirent* entry = readdir(listing)) {
    if (entry->d_name[0] != '.') numbers.push_back(std::atoi(entry->d_name));
  }
  closedir(listing);
  return numbers;
}

void* sanitizersCounter() { return dlsym(RTLD_DEFAULT, "__sanitizer_get_current_allocated_bytes"); }

size_t residentBytes(pid_t process) {
  std::FILE* file = std::fopen(text("/proc/", process, "/statm").c_str(), "re");
  size_t pages = 0;
  CHECK(file != nullptr && std::fscanf(file, "%*u %zu", &pages) == 1);
  std::fclose(file);
  return pages * static_cast<size_t>(sysconf(_SC_PAGESIZE));
}

size_t bytesInUse() {
  return isSanitized() ? reinterpret_cast<size_t (*)()>(sanitizersCounter())() : residentBytes(getpid());
}

Seconds cpuTime() {
  timespec time{};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) * 1e-9;
}

// The letter that ps would show, or 0 if there is no such process.
char stateOf(pid_t process) {
  std::FILE* file = std::fopen(text("/proc/", process, "/stat").c_str(), "re");
  if (file == nullptr) return 0;
  char state = 0;
  if (std::fscanf(file, "%*d (%*[^)]) %c", &state) != 1) state = 0;
  std::fclose(file);
  return state;
}

}  // namespace

std::vector<int> openDescriptors() {
  std::vector<int> descriptors = numbersIn("/proc/self/fd");
  std::erase_if(descriptors, [](int descriptor) { return fcntl(descriptor, F_GETFD) < 0; });  // that of the listing
  return descriptors;
}

Usage Usage::measure() {
  return {.descriptors = static_cast<int>(openDescriptors().size()),
          .threads = static_cast<int>(numbersIn("/proc/self/task").size()),
          .mebibytes = static_cast<double>(bytesInUse()) / (1024 * 1024)};
}

Usage Usage::of(pid_t process) {
  const auto count = [&](const char* folder) {
    return static_cast<int>(numbersIn(text("/proc/", process, folder).c_str()).size());
  };
  return {.descriptors = count("/fd"),
          .threads = count("/task"),
          .mebibytes = static_cast<double>(residentBytes(process)) / (1024 * 1024)};
}

bool isSanitized() { return sanitizersCounter() != nullptr; }

void append(std::string& line, const Usage& usage) {
  line += text(usage.descriptors, " descriptors, ", usage.threads, " threads, ", usage.mebibytes, " MiB");
}

double peakMebibytes(pid_t process) {
  std::FILE* file = std::fopen(text("/proc/", process, "/status").c_str(), "re");
  CHECK(file != nullptr);
  double kibibytes = 0;
  for (std::array<char, 256> line{}; std::fgets(line.data(), line.size(), file) != nullptr;) {
    if (std::sscanf(line.data(), "VmHWM: %lf", &kibibytes) == 1) break;
  }
  std::fclose(file);
  CHECK(kibibytes > 0);
  return kibibytes / 1024;
}

double idleCpuPercent(Seconds span) {
  const Seconds before = cpuTime();
  sleepFor(span);
  return (cpuTime() - before) / span * 100;
}

void limitDescriptors(int count) {
  rlimit limit{};
  CHECK_EQ(getrlimit(RLIMIT_NOFILE, &limit), 0);
  limit.rlim_cur = static_cast<rlim_t>(count);
  CHECK_EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);
}

std::vector<ListeningSocket> listeningSockets() {
  std::vector<ListeningSocket> sockets;
  for (const int descriptor : openDescriptors()) {
    int listening = 0;
    socklen_t size = sizeof listening;
    if (getsockopt(descriptor, SOL_SOCKET, SO_ACCEPTCONN, &listening, &size) != 0 || listening == 0) continue;
    sockaddr_in address{};
    size = sizeof address;
    if (getsockname(descriptor, reinterpret_cast<sockaddr*>(&address), &size) == 0 && address.sin_family == AF_INET) {
      sockets.push_back({address.sin_addr.s_addr, ntohs(address.sin_port)});
    }
  }
  return sockets;
}

uint16_t bootstrapPort(const Handle& handle) {
  const auto mentions = [&](uint16_t value) {
    return memmem(handle.data(), handle.size(), &value, sizeof value) != nullptr;
  };
  for (const auto [address, port] : listeningSockets()) {
    if (mentions(port)) return port;
  }
  fail("the handle names no port that this process listens at");
}

void RankProcess::stop() const {
  const auto stopIt = [&] {
    CHECK_EQ(::kill(process_, SIGSTOP), 0);
    awaitStop();
  };
  if (efa::emulator() == nullptr) return stopIt();
  efa::emulator()->whilePaused([&] {
    stopIt();
    waitFor("all its threads to stop", [&] {
      return std::ranges::all_of(numbersIn(text("/proc/", process_, "/task").c_str()),
                                 [](pid_t thread) { return stateOf(thread) == 'T'; });
    });
  });
}

void RankProcess::awaitStop() const {
  waitFor("a rank to stop", [&] { return stateOf(process_) == 'T'; });
}

void RankProcess::resume() const { CHECK_EQ(::kill(process_, SIGCONT), 0); }

void RankProcess::kill() const {
  trace("killing a rank");
  CHECK_EQ(::kill(process_, SIGKILL), 0);
  awaitExit();
}

void RankProcess::awaitExit() const {
  waitFor("a rank to end", [&] { return stateOf(process_) == 0; });
}

void sendPid(Rank& self) { self.tell(0, getpid()); }

void waitToBeKilled() {
  for (;;) pause();
}

}  // namespace weft::functional
