#include "plugin/collnet.h"

#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <utility>

#include "base/try.h"
#include "host/bootstrap.h"
#include "host/resolver.h"
#include "host/system.h"

namespace weft::plugin {
namespace {

constexpr fabric::Time kResolveTimeout = std::chrono::seconds(10);

fabric::Clock& systemClock() {
  static auto* const clock = new host::SystemClock;  // never freed, since groups use it while the process exits
  return *clock;
}

coll::AggregatorInfo resolveAggregator(const base::HostPort& address, const Result<std::string>& token,
                                       fabric::Time deadline) {
  coll::AggregatorInfo aggregator{.name = base::printable(address.text()), .port = address.port};
  if (!token) {
    aggregator.problem = token.error().message;
  } else if (systemClock().now() > deadline && !base::IpAddress::parse(address.host)) {
    aggregator.problem = "the name server is too slow";
  } else if (auto addresses = host::resolve(address.host)) {
    aggregator.addresses = std::move(*addresses);
  } else {
    aggregator.problem = addresses.error().message;
  }
  return aggregator;
}

}  // namespace

Result<std::string> readToken(const base::Settings& settings) {
  if (!settings.token.empty() || settings.tokenFile.empty()) return settings.token;
  const auto refuse = [&](const std::string& problem) {
    return fail(Status::InvalidUsage, "WEFT_TOKEN_FILE={} {}", base::printable(settings.tokenFile), problem);
  };
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(settings.tokenFile.c_str(), "re"), std::fclose);
  std::array<char, 2 * base::kMaxTokenBytes> text{};
  const size_t size = file ? std::fread(text.data(), 1, text.size(), file.get()) : 0;
  if (!file || std::ferror(file.get()) != 0) return refuse("cannot be read: " + base::explainErrno(errno));

  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  std::string_view token(text.data(), size);
  if (token.starts_with(kByteOrderMark)) token.remove_prefix(kByteOrderMark.size());
  token = base::trim(token);
  if (token.empty()) return refuse("is empty");
  if (size == text.size() || token.size() > base::kMaxTokenBytes)
    return refuse(base::format("holds more than {} bytes", base::kMaxTokenBytes));
  return std::string(token);
}

size_t aggregatorsToUse(const base::Settings& settings) {
  const bool declines = settings.collNet == base::CollNetMode::Embedded || settings.collNet == base::CollNetMode::Off;
  return declines ? 0 : settings.aggregators.size();
}

coll::Setup planGroup(const base::Settings& settings) {
  static const auto* const usage = new std::shared_ptr(std::make_shared<coll::Usage>());  // never freed, like the clock
  coll::Setup setup;
  setup.usage = *usage;
  setup.clock = &systemClock();
  setup.openBootstrap = [] { return host::openOutgoingBootstrap(systemClock()); };
  setup.join.mode = settings.collNet;
  setup.join.aggregators = static_cast<uint16_t>(aggregatorsToUse(settings));
  setup.groupId = host::SystemEntropy().next();
  setup.peerTimeout = settings.peerTimeout;
  if (settings.peerTimeout > fabric::Time{}) setup.connectTimeout = settings.peerTimeout;
  if (settings.collNet == base::CollNetMode::Off || settings.aggregators.empty()) return setup;

  const Result<std::string> token = readToken(settings);
  setup.token = token.value_or("");
  const fabric::Time deadline = systemClock().now() + std::min(setup.connectTimeout / 2, kResolveTimeout);
  for (const base::HostPort& address : settings.aggregators)
    setup.aggregators.push_back(resolveAggregator(address, token, deadline));
  return setup;
}

}  // namespace weft::plugin
