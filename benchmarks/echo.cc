// echo CLIENTS SERVER-CPU SECONDS: prints how many Gbit/s one core can read from plain TCP sockets and write back.
// The clients are threads on this process's other CPUs, on loopback, each with 4 MiB in flight like a CollNet rank.
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sched.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

namespace weft::echo {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kPieceBytes = size_t{256} * 1024;  // a shard
constexpr size_t kWindowBytes = size_t{4} << 20;

int require(ssize_t result, const char* call) {
  if (result >= 0) return static_cast<int>(result);
  std::perror(call);
  std::_Exit(EXIT_FAILURE);
}

// Zero if the socket is not ready.
size_t moved(ssize_t result) {
  return result < 0 && errno == EAGAIN ? 0 : static_cast<size_t>(require(result, "echo"));
}

int tuned(int socket) {
  const int on = 1;
  require(setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on), "setsockopt");
  require(fcntl(socket, F_SETFL, O_NONBLOCK), "fcntl");
  return socket;
}

[[noreturn]] void runClient(int socket) {
  std::vector<char> piece(kPieceBytes, 1);
  for (size_t inFlight = 0;;) {
    const size_t room = std::min(kPieceBytes, kWindowBytes - inFlight);
    pollfd wanted{socket, static_cast<short>(room > 0 ? POLLIN | POLLOUT : POLLIN), 0};
    poll(&wanted, 1, -1);
    if ((wanted.revents & POLLOUT) != 0) inFlight += moved(send(socket, piece.data(), room, 0));
    if ((wanted.revents & POLLIN) != 0) inFlight -= moved(recv(socket, piece.data(), piece.size(), 0));
  }
}

struct Connection {
  // Returns the bytes that went back.
  size_t progressInBackground() {
    if (sent == held) {
      held = moved(recv(socket, piece.data(), piece.size(), 0));
      sent = 0;
    }
    const size_t bytes = sent < held ? moved(send(socket, &piece[sent], held - sent, 0)) : 0;
    sent += bytes;
    return bytes;
  }

  int socket;
  std::vector<char> piece = std::vector<char>(kPieceBytes);
  size_t held = 0;
  size_t sent = 0;
};

double gigabitsPerSecond(std::vector<Connection>& connections, std::chrono::duration<double> span) {
  size_t bytes = 0;
  const Clock::time_point start = Clock::now();
  while (Clock::now() - start < span) {
    for (Connection& connection : connections) bytes += connection.progressInBackground();
  }
  return static_cast<double>(bytes) * 8e-9 / std::chrono::duration<double>(Clock::now() - start).count();
}

double measure(int clients, size_t serverCpu, std::chrono::duration<double> span) {
  sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  auto* name = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  const int listener = require(socket(AF_INET, SOCK_STREAM, 0), "socket");
  require(bind(listener, name, size), "bind");
  require(listen(listener, clients), "listen");
  require(getsockname(listener, name, &size), "getsockname");

  std::vector<Connection> connections;
  for (int client = 0; client < clients; ++client) {
    const int outgoing = require(socket(AF_INET, SOCK_STREAM, 0), "socket");
    require(connect(outgoing, name, size), "connect");
    connections.push_back({tuned(require(accept(listener, nullptr, nullptr), "accept"))});
    std::thread(runClient, tuned(outgoing)).detach();
  }
  cpu_set_t cpus{};
  CPU_SET(serverCpu, &cpus);
  require(sched_setaffinity(0, sizeof cpus, &cpus), "sched_setaffinity");
  gigabitsPerSecond(connections, span / 4);  // while the sockets' buffers grow
  return gigabitsPerSecond(connections, span);
}

}  // namespace
}  // namespace weft::echo

int main(int argc, char** argv) {
  if (argc != 4 || std::atoi(argv[1]) < 1 || std::atof(argv[3]) <= 0) {
    std::fputs("usage: echo CLIENTS SERVER-CPU SECONDS\n", stderr);
    return 2;
  }
  const std::chrono::duration<double> span(std::atof(argv[3]));
  std::printf("%.3f\n", weft::echo::measure(std::atoi(argv[1]), std::strtoul(argv[2], nullptr, 10), span));
  std::fflush(stdout);
  std::_Exit(EXIT_SUCCESS);  // the clients never end
}
