// Results go to standard output and everything else to standard error. Colour appears only on a terminal.
#pragma once

#include <cstdint>
#include <cstdio>
#include <string>
#include <string_view>

#include "weft/status.h"

namespace weft::cli {

enum class Style : uint8_t { Bold = 1, Red = 31, Green = 32, Yellow = 33 };

std::string styled(std::string_view text, Style style, FILE* destination = stdout);

// Broken into lines at spaces, each indented by that many.
std::string wrapped(std::string_view text, size_t indent);

// The line appears at once, also through a pipe.
Result<void> printLine(std::string_view line);

void printNote(std::string_view message);
void printWarning(std::string_view message);
void printError(std::string_view message);

// Shows the warnings of the library code in this program, and its INFO lines too if `verbose`.
void showLog(bool verbose);

}  // namespace weft::cli
