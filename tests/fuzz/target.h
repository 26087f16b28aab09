// What the fuzz targets share.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <vector>

#include "base/codec.h"

namespace weft::fuzz {

using Bytes = std::span<const std::byte>;

inline void require(bool holds, const char* complaint) {
  if (holds) return;
  std::fprintf(stderr, "%s\n", complaint);
  std::abort();
}

// Reads a Message if there is one, which must then encode to the very bytes that it was read from.
template <class Message>
std::optional<Message> readAndWriteBack(base::Reader& reader) {
  const Bytes before = reader.rest();
  std::optional<Message> message = reader.read<Message>();
  if (!message) return message;
  const Bytes read = before.first(before.size() - reader.rest().size());
  std::vector<std::byte> written(read.size());
  base::Writer writer(written);
  writer(*message);
  require(writer.ok() && writer.rest().empty() && std::equal(read.begin(), read.end(), written.begin()),
          "a message does not encode to the bytes that it was read from");
  return message;
}

// Each target defines this, and entry.cc hands it to libFuzzer.
void testOneInput(Bytes input);

}  // namespace weft::fuzz
