/* Loads the plugin as NCCL does, from a program that brings no C++ runtime with it. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

static const char kPlugin[] = ".libs/libnccl-net-weft.so";

static int fail(const char* what, const char* detail) {
  fprintf(stderr, "%s: %s\n", what, detail);
  return 1;
}

int main(void) {
  void* plugin = dlopen(kPlugin, RTLD_NOW | RTLD_LOCAL);
  if (plugin == NULL) return fail("dlopen", dlerror());

  for (int version = 6; version <= 12; ++version) {
    char symbol[32];
    snprintf(symbol, sizeof symbol, "ncclNetPlugin_v%d", version);
    const char* const* name = dlsym(plugin, symbol); /* every table starts with it */
    if (name == NULL) return fail(symbol, "is missing");
    if (strcmp(*name, "weft") != 0) return fail(symbol, "is not named weft");
  }

  if (dlopen("libfabric.so.1", RTLD_NOW | RTLD_NOLOAD) != NULL) return fail("libfabric", "was loaded before init");
  dlclose(plugin);
  if (dlopen(kPlugin, RTLD_NOW | RTLD_NOLOAD) == NULL) return fail("dlclose", "unloaded the plugin");
  return 0;
}
