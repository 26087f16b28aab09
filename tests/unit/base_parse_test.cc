#include <catch2/catch.hpp>

#include "base/host_port.h"
#include "base/parse.h"
#include "base/text.h"

namespace weft::base {
namespace {

constexpr size_t kGiB = size_t{1} << 30;

template <class T>
std::string refusalOf(const Result<T>& result) {
  return result ? "accepted" : result.error().message;
}

std::string hostsOf(std::string_view list, size_t limit = 1024) {
  const auto all = HostPort::parseList(list, 7500, limit);
  if (!all) return all.error().message;
  std::vector<std::string> texts;
  for (const HostPort& one : *all) texts.push_back(one.text());
  return join(texts, " ");
}

TEST_CASE("only enclosing quotes are dropped") {
  for (const char* text : {"a b", "\"a b\"", " ' a b ' \r", "“a b”"}) CHECK(unquote(text) == "a b");
  for (const char* text : {"\"", "\"a", "a'", "\"a\" \"b\"", "'a\""}) CHECK(unquote(text) == text);
  CHECK(unquote("\"\"").empty());
}

TEST_CASE("durations take units") {
  const auto seconds = [](std::string_view text) { return parseDuration(text, Duration(0), Duration(86400)); };
  for (const char* text :
       {"90", "90s", "\"90\"", "90 Seconds", "1.5m", "1m30s", "1 min 30 s", "90000ms", ".025h", "9e1"}) {
    CAPTURE(text);
    CHECK(seconds(text).value().count() == Approx(90));
  }
  for (const std::string bad :
       {"", "s", "-1", "nan", "inf", "1e999", "2d", "1,5", "1m30", "1 30", "5x", "1:30", "1.5.2"}) {
    CHECK_THAT(refusalOf(seconds(bad)), Catch::StartsWith("'" + bad + "' is not"));
  }
}

TEST_CASE("sizes take binary units however they are spelt") {
  for (const char* text : {"4G", "4g", "4GB", "4Gi", "4 GiB", "'4096M'", "4294967296"}) {
    CHECK(parseSize(text, 0, SIZE_MAX).value() == 4 * kGiB);
  }
  CHECK(parseSize("1.5G", 0, SIZE_MAX).value() == 3 * kGiB / 2);
  CHECK(parseSize("0.5T", 0, SIZE_MAX).value() == 512 * kGiB);
  const std::vector<size_t> expected{1, 8, 65536, 3072, 1 << 20, kGiB};
  CHECK(parseSizes("1, 8B,64k,3 KiB,1M,1g", kGiB).value() == expected);
  CHECK(parseSizes("\"1 8 64K 3 K 1MB 1Gi\"", kGiB).value() == expected);
}

TEST_CASE("a bad size is named in the error") {
  for (const std::string bad : {"0", "-1", "1.5", "1.5 bytes", "K", "8X", "1KK", "0x10", "2G", "1073741825",
                                "17179869184G", "99999999999999999999"}) {
    CHECK_THAT(refusalOf(parseSizes("8," + bad, kGiB)), Catch::Contains("'" + bad + "'"));
  }
  CHECK_FALSE(parseSizes(" , ", kGiB));
}

TEST_CASE("a formatted size is exact") {
  CHECK(formatSize(0) == "0 B");
  CHECK(formatSize(1025) == "1025 B");
  CHECK(formatSize(1536 << 10) == "1536 KiB");
  for (const size_t bytes : {size_t{1}, size_t{1023}, size_t{1024}, size_t{5} << 20, kGiB - 1, kGiB}) {
    CHECK(parseSizes(formatSize(bytes), kGiB).value() == std::vector{bytes});
  }
}

TEST_CASE("rates are in bits, and percentages are whole") {
  for (const char* text : {"400", "400G", "400Gbps", "400 Gb/s", "400gbit/s", "400000Mbit", "0.4T"}) {
    CHECK(parseGbit(text).value() == Approx(400));
  }
  for (const char* bad : {"0", "fast", "50GB/s", "50GBps", "50GB", "1e9"}) CHECK_FALSE(parseGbit(bad));
  for (const char* text : {"80", "80%", "80 %"}) CHECK(parsePercent(text).value() == 80);
  for (const char* bad : {"0.8", "101%", "%", "80%%"}) CHECK_FALSE(parsePercent(bad));
}

TEST_CASE("lists of hosts take Slurm's ranges and a default port") {
  for (const char* list : {"node[2-4]", "node[2-4]:7500", "node2 node3 node4", "\"node2, node3:7500\",'node4',",
                           "node[2,3-4]", "node[2-3]\r\nnode4"}) {
    CHECK(hostsOf(list) == "node2:7500 node3:7500 node4:7500");
  }
  CHECK(hostsOf("n[08-10,007]:1") == "n08:1 n09:1 n10:1 n007:1");
  CHECK(hostsOf("r[1-2]n[9-10].ib:1") == "r1n9.ib:1 r1n10.ib:1 r2n9.ib:1 r2n10.ib:1");
  CHECK(hostsOf("10.0.0.[1-2]:1 [fd00::1] [::1]:2") == "10.0.0.1:1 10.0.0.2:1 [fd00::1]:7500 [::1]:2");
}

TEST_CASE("only the bad entry of a list of hosts is named") {
  for (const std::string bad : {"n:", "n:0", "n:65536", "n:x", "7500", ":7500", "fd00::1", "tcp://n:1", "n[4-2]", "n[]",
                                "n[a-c]", "n[1-", "n]", "n[[1]]", "n[1-2]:x"}) {
    CHECK_THAT(hostsOf("good:1," + bad), Catch::Contains("'" + bad + "'") && !Catch::Contains("good"));
  }
}

TEST_CASE("a range past the limit is refused before it is expanded") {
  CHECK_THAT(hostsOf("n[1-1024]"), Catch::EndsWith("n1024:7500"));
  for (const char* list : {"n[1-1025]", "n[0-18446744073709551615]", "a[1-999]b[1-999]c[1-999]", "a[1-1024],b"}) {
    CHECK_THAT(hostsOf(list), Catch::Contains("more than 1024"));
  }
}

TEST_CASE("a listener may leave out its host or its port") {
  for (const char* text : {"7501", ":7501"}) CHECK(HostPort::parseListener(text).value().text() == ":7501");
  CHECK(HostPort::parseListener("0.0.0.0", 7500).value().text() == "0.0.0.0:7500");
  CHECK(HostPort::parseListener("[::]:0").value().text() == "[::]:0");
  for (const char* bad : {"", ":", "70000", "node1"}) CHECK_FALSE(HostPort::parseListener(bad));
}

TEST_CASE("a near word is suggested, and a far one is not") {
  const std::vector<std::string> words{"bench", "check", "doctor"};
  CHECK(nearestWord("docter", words) == "doctor");
  CHECK(nearestWord("benhc", words) == "bench");
  CHECK(nearestWord("CHECK", words) == "check");
  CHECK(nearestWord("install", words).empty());
}

}  // namespace
}  // namespace weft::base
