/* Loads the plugin as NCCL does, from a program that brings no C++ runtime with it. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static const char kPlugin[] = ".libs/libnccl-net-weft.so";

static int fail(const char* what, const char* detail) {
  fprintf(stderr, "%s: %s\n", what, detail);
  return 1;
}

static int checkName(void* plugin, const char* kind, int version, const char* expected) {
  char symbol[32];
  snprintf(symbol, sizeof symbol, "nccl%sPlugin_v%d", kind, version);
  const char* const* name = dlsym(plugin, symbol); /* every table starts with it */
  if (name == NULL) return fail(symbol, "is missing");
  return strcmp(*name, expected) == 0 ? 0 : fail(symbol, *name);
}

static int load(const char* expectedName) {
  void* plugin = dlopen(kPlugin, RTLD_NOW | RTLD_LOCAL);
  if (plugin == NULL) return fail("dlopen", dlerror());

  for (int version = 6; version <= 12; ++version) {
    if (checkName(plugin, "Net", version, expectedName) || checkName(plugin, "CollNet", version, expectedName))
      return 1;
  }

  if (dlopen("libfabric.so.1", RTLD_NOW | RTLD_NOLOAD) != NULL) return fail("libfabric", "was loaded before init");
  dlclose(plugin);
  if (dlopen(kPlugin, RTLD_NOW | RTLD_NOLOAD) == NULL) return fail("dlclose", "unloaded the plugin");
  return 0;
}

int main(void) {
  if (fork() == 0) {
    setenv("NCCL_NET", "aws libfabric", 1);
    return load("AWS Libfabric");
  }
  int status = 1;
  wait(&status);
  unsetenv("NCCL_NET");
  return status != 0 || load("weft");
}
