AC_PREREQ([2.69])
AC_INIT([weft], [0.2.0])
AC_CONFIG_SRCDIR([include/weft/transport.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIR([m4])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([1.14 foreign subdir-objects nostdinc tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

WEFT_BUILD_TOOLS
AC_PROG_CC
AC_PROG_CXX
AC_LANG([C++])
: "${AR_FLAGS=cr}"
LT_INIT([disable-static pic-only])
WEFT_LET_COMPILER_LINK
PKG_PROG_PKG_CONFIG

WEFT_COMPILER
WEFT_FIND_LIBFABRIC
WEFT_REQUIRE_MODULES([HWLOC], [hwloc >= 2.0], [hwloc])
WEFT_REQUIRE_MODULES([LIBEVENT], [libevent_core >= 2.1 libevent_extra], [libevent])
WEFT_REQUIRE_HEADER([fmt/core.h], [fmt])
WEFT_REQUIRE_HEADER([tl/expected.hpp], [tl::expected])
WEFT_REQUIRE_HEADER([CLI/CLI.hpp], [CLI11])
WEFT_REQUIRE_HEADER([nlohmann/json.hpp], [nlohmann-json])
WEFT_STOP_IF_MISSING

WEFT_INSTRUMENTATION
WEFT_PROBE_LIBFABRIC
AC_SEARCH_LIBS([dlvsym], [dl], [], [AC_MSG_ERROR([dlvsym is missing: Weft needs the GNU C library])])
WEFT_CUDA
WEFT_TEST_DEPENDENCIES

AC_ARG_ENABLE([compat-names],
  [AS_HELP_STRING([--enable-compat-names],
    [also install the plugin under aws-ofi-nccl's names, libnccl-net.so and libnccl-net-ofi.so])],
  [], [enable_compat_names=no])
AM_CONDITIONAL([COMPAT_NAMES], [test "$enable_compat_names" = yes])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT

AC_MSG_NOTICE([
  libfabric:          $weft_libfabric_version in $LIBFABRIC_LIBDIR
  CUDA headers:       $weft_cuda
  NCCL header:        $weft_nccl
  NVTX ranges:        $weft_nvtx
  compatible names:   $enable_compat_names
  sanitizers:         $enable_sanitizers
  missing for tests: ${MISSING_FOR_TESTS:- nothing}])
