// The --json form of every command's results. Fields may be added, but never renamed, removed or given a new meaning.
#pragma once

#include <string>

namespace weft::plugin {
class Aggregator;
}

namespace weft::cli {

struct BenchReport;
struct CheckReport;
struct DoctorReport;
struct SettingsReport;
struct StatsReport;

std::string toJson(const BenchReport& report);
std::string toJson(const CheckReport& report);
std::string toJson(const DoctorReport& report);
std::string toJson(const SettingsReport& report);
std::string toJson(const StatsReport& report, bool onOneLine);
// On one line, so that a script can read it while the aggregator keeps running.
std::string toJsonLine(const plugin::Aggregator& aggregator, const std::string& status);

}  // namespace weft::cli
