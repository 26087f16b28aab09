#include "topo/nic_filter.h"

#include <fnmatch.h>

#include <algorithm>
#include <charconv>

#include "base/parse.h"

namespace weft::topo {

NicFilter::NicFilter(std::string_view list, std::span<const NicIdentity> known) {
  constexpr size_t kMostNames = 1024;
  std::optional<Entry> first;
  for (const std::string_view item : base::splitList(list)) {
    const std::string_view marks = item.substr(0, item.find_first_not_of("^="));
    const auto has = [&](char mark) { return marks.find(mark) != std::string_view::npos; };
    Entry entry{std::string(item.substr(marks.size())), has('^'), has('=')};
    if (!first) first = entry;
    entry.excludes |= first->excludes;
    entry.exact |= first->exact;
    // A range stands for whole names: eth[1-2] is not eth10. A bad one is kept as it is, and reported as unmatched.
    entry.exact |= entry.text.ends_with(']');
    for (const std::string& text : base::expandRanges(entry.text, kMostNames).value_or(std::vector{entry.text})) {
      Entry one = entry;
      one.text = text;
      if (!one.parseSubnet()) one.parseName(known);
      if (one.subnet || !one.name.empty()) entries_.push_back(std::move(one));
    }
  }
}

bool NicFilter::Entry::parseSubnet() {
  const size_t slash = text.find('/');
  const std::optional<base::IpAddress> address = base::IpAddress::parse(text.substr(0, slash));
  if (!address) return false;
  const unsigned allBits = prefixBits = address->family == base::IpAddress::Family::V4 ? 32 : 128;
  if (slash != std::string::npos) {
    const char* end = text.data() + text.size();
    const auto [stop, error] = std::from_chars(&text[slash + 1], end, prefixBits);
    if (error != std::errc() || stop != end || prefixBits > allBits) return false;
  }
  subnet = address;
  return true;
}

void NicFilter::Entry::parseName(std::span<const NicIdentity> known) {
  name = text;
  const size_t colon = text.find(':');
  const bool isLabel = std::ranges::any_of(known, [&](const NicIdentity& nic) { return matches(nic); });
  if (colon == std::string::npos || isLabel || text.find('/') != std::string::npos) return;
  name.resize(colon);
  hasBadPort = text.find_first_not_of("0123456789:", colon) != std::string::npos;
  std::from_chars(&text[colon + 1], text.data() + text.size(), port);
}

bool NicFilter::Entry::matches(const NicIdentity& nic) const {
  if (subnet) return subnet->sharesPrefix(nic.ip, prefixBits);
  const auto isNamed = [&](const std::string& other) {
    if (name.find_first_of("*?") != std::string::npos)
      return !other.empty() && fnmatch(name.c_str(), other.c_str(), 0) == 0;
    return exact ? other == name : other.starts_with(name);
  };
  return (isNamed(nic.name) && (port == 0 || nic.port == 0 || port == nic.port)) ||
         (excludes && isNamed(nic.interface));
}

bool NicFilter::admits(const NicIdentity& nic) const {
  const auto listed = [&](bool excludes) {
    return std::ranges::any_of(entries_, [&](const Entry& it) { return it.excludes == excludes && it.matches(nic); });
  };
  return !listed(true) && (!isAllowList() || listed(false));
}

bool NicFilter::isAllowList() const { return !std::ranges::all_of(entries_, &Entry::excludes); }

std::vector<NicFilter::Unmatched> NicFilter::unmatched(std::span<const NicIdentity> nics) const {
  std::vector<Unmatched> found;
  for (const Entry& entry : entries_) {
    if (std::ranges::none_of(nics, [&](const NicIdentity& nic) { return entry.matches(nic); })) {
      found.push_back({entry.text, entry.excludes});
    }
  }
  return found;
}

std::string NicFilter::firstWithBadPort() const {
  const auto bad = std::ranges::find_if(entries_, &Entry::hasBadPort);
  return bad != entries_.end() ? bad->text : "";
}

}  // namespace weft::topo
