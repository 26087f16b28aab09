// The --json form of every command's results. Fields may be added, but never renamed, removed or given a new meaning.
#pragma once

#include <string>
#include <vector>

#include "weft/status.h"

namespace weft::plugin {
class Aggregator;
struct AggregatorHealth;
}  // namespace weft::plugin

namespace weft::cli {

struct BenchReport;
struct CheckReport;
struct DoctorReport;
struct JobReport;
struct Observations;
struct SettingsReport;
struct StatsReport;

std::string toJson(const BenchReport& report);
std::string toJson(const CheckReport& report);
std::string toJson(const DoctorReport& report);
std::string toJson(const SettingsReport& report);
std::string toJson(const StatsReport& report, bool onOneLine);
std::string toJson(const JobReport& report);
// Adds what toJson has made of StatsReports: one, several in a row, or an array. A later one replaces a process.
Result<void> readStatsJson(const std::string& text, Observations& seen);
std::string toJson(const std::vector<plugin::AggregatorHealth>& aggregators);
// On one line, so that a script can read it while the aggregator keeps running.
std::string toJsonLine(const plugin::Aggregator& aggregator, const std::string& status);

}  // namespace weft::cli
