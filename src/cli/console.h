// Results go to standard output and everything else to standard error. Colour appears only on a terminal.
#pragma once

#include <cstdint>
#include <cstdio>
#include <string>
#include <string_view>
#include <vector>

#include "weft/status.h"

namespace weft::cli {

enum class Style : uint8_t { Bold = 1, Red = 31, Green = 32, Yellow = 33 };

std::string styled(std::string_view text, Style style, FILE* destination = stdout);

// Breaks `text` into lines, and indents each by `indent` spaces.
std::string wrapped(std::string_view text, size_t indent);

// Flushes, so that the line appears at once even through a pipe.
Result<void> printLine(std::string_view line);

void printNote(std::string_view message);
void printWarning(std::string_view message);
void printError(std::string_view message);

// Puts "CONTEXT: " in front of the message of an error.
template <class T>
Result<T> withContext(const std::string& context, Result<T> result) {
  if (!result) result.error().message.insert(0, context + ": ");
  return result;
}

// Shows the warnings of the library code in this program, and its INFO lines too if `verbose`.
void showLog(bool verbose);
// Keeps them instead, from any thread. keptWarnings() has each distinct one once, oldest first.
void keepWarnings();
std::vector<std::string> keptWarnings();

}  // namespace weft::cli
