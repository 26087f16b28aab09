// In the tarball, the functions of hwloc that pci.cc needs lead to the bundled library, which is opened on first use.
// Were the plugin linked to it, the plugin would not load through a symbolic link in another folder.
#ifdef WEFT_BUNDLED_HWLOC

#include <dlfcn.h>
#include <hwloc.h>

#include "base/bundled.h"
#include "base/log.h"

namespace weft::topo {
namespace {

void* bundledHwloc() {
  static void* const kLibrary = base::openBundled("libhwloc.so.15");
  return kLibrary;
}

}  // namespace
}  // namespace weft::topo

#define WEFT_HWLOC(function)               \
  reinterpret_cast<decltype(&(function))>( \
      dlsym(weft::topo::bundledHwloc(), weft::base::bundledSymbol(#function).c_str()))

// No other function is called unless this one succeeds.
int hwloc_topology_init(hwloc_topology_t* topology) {
  if (weft::topo::bundledHwloc() != nullptr) return WEFT_HWLOC(hwloc_topology_init)(topology);
  weft::base::warn("cannot load hwloc, so NICs are not matched to GPUs. Put the tarball's lib/weft beside the plugin");
  return -1;
}
int hwloc_topology_load(hwloc_topology_t topology) { return WEFT_HWLOC(hwloc_topology_load)(topology); }
void hwloc_topology_destroy(hwloc_topology_t topology) { WEFT_HWLOC(hwloc_topology_destroy)(topology); }
int hwloc_topology_is_thissystem(hwloc_topology_t topology) {
  return WEFT_HWLOC(hwloc_topology_is_thissystem)(topology);
}
int hwloc_topology_set_flags(hwloc_topology_t topology, unsigned long flags) {
  return WEFT_HWLOC(hwloc_topology_set_flags)(topology, flags);
}
int hwloc_topology_set_components(hwloc_topology_t topology, unsigned long flags, const char* name) {
  return WEFT_HWLOC(hwloc_topology_set_components)(topology, flags, name);
}
int hwloc_topology_set_all_types_filter(hwloc_topology_t topology, hwloc_type_filter_e filter) {
  return WEFT_HWLOC(hwloc_topology_set_all_types_filter)(topology, filter);
}
int hwloc_topology_set_type_filter(hwloc_topology_t topology, hwloc_obj_type_t type, hwloc_type_filter_e filter) {
  return WEFT_HWLOC(hwloc_topology_set_type_filter)(topology, type, filter);
}
int hwloc_get_type_depth(hwloc_topology_t topology, hwloc_obj_type_t type) {
  return WEFT_HWLOC(hwloc_get_type_depth)(topology, type);
}
hwloc_obj_t hwloc_get_obj_by_depth(hwloc_topology_t topology, int depth, unsigned index) {
  return WEFT_HWLOC(hwloc_get_obj_by_depth)(topology, depth, index);
}
int hwloc_bitmap_first(hwloc_const_bitmap_t set) { return WEFT_HWLOC(hwloc_bitmap_first)(set); }
int hwloc_bitmap_next(hwloc_const_bitmap_t set, int previous) { return WEFT_HWLOC(hwloc_bitmap_next)(set, previous); }
int hwloc_bitmap_weight(hwloc_const_bitmap_t set) { return WEFT_HWLOC(hwloc_bitmap_weight)(set); }

#undef WEFT_HWLOC
#endif
