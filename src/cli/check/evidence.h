// What the kernel knows of a trial over tcp, which tells the kinds of fault apart.
#pragma once

#include <cstdint>
#include <string>

namespace weft::cli {

// The share of this process's TCP segments that were lost and sent again, in millionths. Zero if too few were to tell.
uint32_t lostSegmentsPpm();

// Whether that address has answered ARP, or its like for IPv6, in the last half minute.
bool answersArp(const std::string& address);

}  // namespace weft::cli
