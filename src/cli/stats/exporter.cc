#include "cli/stats/exporter.h"

#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/http.h>

#include <cerrno>
#include <csignal>
#include <memory>

#include "base/text.h"
#include "base/try.h"
#include "cli/console.h"
#include "cli/environment.h"
#include "cli/stats/process_scan.h"
#include "host/resolver.h"
#include "host/tcp.h"

namespace weft::cli {
namespace {

constexpr int kIdleSeconds = 10;
constexpr ev_ssize_t kLongestHeaders = 16384;

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

void reply(evhttp_request* request, int code, const char* reason, std::string_view text) {
  evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type",
                    "text/plain; version=0.0.4; charset=utf-8");
  if (evhttp_request_get_command(request) != EVHTTP_REQ_HEAD) {
    evbuffer_add(evhttp_request_get_output_buffer(request), text.data(), text.size());
  }
  evhttp_send_reply(request, code, reason, nullptr);
}

void onScrape(evhttp_request* request, void* /*context*/) {
  const Result<StatsReport> report = scanProcesses(std::nullopt);
  if (!report) return reply(request, HTTP_INTERNAL, "Internal Server Error", report.error().message + "\n");
  reply(request, HTTP_OK, "OK", toPrometheus(*report) + "\n");
}

void onIndex(evhttp_request* request, void* /*context*/) {
  reply(request, HTTP_OK, "OK", "Weft's counters are at /metrics.\n");
}

void onSignal(evutil_socket_t /*signal*/, short /*events*/, void* loop) {
  event_base_loopbreak(static_cast<event_base*>(loop));
}

Result<host::Descriptor> openListener(const base::HostPort& address) {
  const base::SocketAddress resolved = WEFT_TRY(host::resolve(address.host, address.port)).front();
  host::Descriptor listener = host::openTcpSocket(resolved.family());
  const int error = listener ? host::listenOn(listener, resolved) : errno;
  if (error == 0) return listener;
  return fail(Status::SystemError, "cannot listen at {}: {}", address.text(), base::explainErrno(error));
}

}  // namespace

Result<void> serveMetrics(const base::HostPort& address) {
  raiseDescriptorLimit();
  const StatsReport first = WEFT_TRY(scanProcesses(std::nullopt));
  if (!first.limitOfView.empty()) printNote(first.limitOfView);
  for (const std::string& warning : first.warnings) printWarning(warning);
  host::Descriptor listener = WEFT_TRY(openListener(address));
  const std::optional<base::SocketAddress> bound = base::SocketAddress::boundTo(listener.get());
  const Owned<event_base> loop(event_base_new(), event_base_free);
  const Owned<evhttp> server(loop ? evhttp_new(loop.get()) : nullptr, evhttp_free);
  if (!bound || !server || evhttp_accept_socket(server.get(), listener.get()) != 0) {
    return fail(Status::SystemError, "cannot start the HTTP server: {}", base::explainErrno(errno));
  }
  listener.disown();  // the server closes it
  evhttp_set_allowed_methods(server.get(), EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
  evhttp_set_timeout(server.get(), kIdleSeconds);
  evhttp_set_max_headers_size(server.get(), kLongestHeaders);
  evhttp_set_max_body_size(server.get(), 0);
  evhttp_set_cb(server.get(), "/metrics", onScrape, nullptr);
  evhttp_set_cb(server.get(), "/", onIndex, nullptr);

  std::vector<Owned<event>> signals;
  for (const int number : {SIGTERM, SIGINT}) {
    event_add(signals.emplace_back(evsignal_new(loop.get(), number, onSignal, loop.get()), event_free).get(), nullptr);
  }
  WEFT_TRY(printLine(base::format("serving http://{}/metrics", base::HostPort{address.host, bound->port()}.text())));
  if (event_base_dispatch(loop.get()) == 0) return {};
  return fail(Status::SystemError, "the HTTP server has failed: {}", base::explainErrno(errno));
}

}  // namespace weft::cli
