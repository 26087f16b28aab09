// Gives a loaded library a second name, under which dlopen finds it without any file on the library path.
//
// dlopen compares a name with the SONAMEs of loaded libraries before it looks at files, and dlsym also searches a
// library's dependencies. So the alias is a library without code that has this SONAME and depends on the real one.
// It is made in memory, which spares those who copy the plugin into an image a second file.
#pragma once

#include <string>

#include "weft/status.h"

namespace weft::host {

// Aliases the library that contains the address `inside` and exports `symbol`, until the process ends. Fails if another
// loaded library already has the name.
Result<void> addLibraryAlias(const std::string& name, const void* inside, const char* symbol);

}  // namespace weft::host
