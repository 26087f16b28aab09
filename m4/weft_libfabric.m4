# WEFT_FIND_LIBFABRIC
AC_DEFUN([WEFT_FIND_LIBFABRIC], [
  AC_ARG_WITH([libfabric], [AS_HELP_STRING([--with-libfabric=DIR], [use the libfabric installed under DIR])])
  AS_CASE([$with_libfabric],
    [no], [AC_MSG_ERROR([Weft cannot be built without libfabric])],
    [yes|""], [],
    [AS_IF([test ! -f "$with_libfabric/include/rdma/fabric.h"],
       [AC_MSG_ERROR([$with_libfabric/include/rdma/fabric.h does not exist])])
     export PKG_CONFIG_PATH="$with_libfabric/lib/pkgconfig:$with_libfabric/lib64/pkgconfig:$PKG_CONFIG_PATH"])
  PKG_CHECK_MODULES([LIBFABRIC], [libfabric >= 1.17], [], [
    weft_found=`$PKG_CONFIG --modversion libfabric 2>/dev/null`
    WEFT_MISSING([libfabric],
      [libfabric 1.17 or later${weft_found:+ (found $weft_found)}; --with-libfabric=DIR names one that is installed elsewhere])])
])

# WEFT_PROBE_LIBFABRIC
# The library is opened at run time, so nothing links to it. Instead a probe is linked here, to learn which version of
# each function goes with the structures in its headers.
AC_DEFUN([WEFT_PROBE_LIBFABRIC], [
  dnl Its headers do not compile without warnings.
  LIBFABRIC_CFLAGS=`echo " $LIBFABRIC_CFLAGS" | $SED 's/ -I/ -isystem /g'`
  weft_libfabric_version=`$PKG_CONFIG --modversion libfabric`
  AS_IF([$PKG_CONFIG --atleast-version=1.22 libfabric], [], [
    LIBFABRIC_LACKS="the endpoint options of EFA (no LL128 there, and no check for RDMA writes)"
    AS_IF([$PKG_CONFIG --atleast-version=1.20 libfabric], [], [LIBFABRIC_LACKS="dma-buf and $LIBFABRIC_LACKS"])
    AC_MSG_WARN([the headers of libfabric $weft_libfabric_version lack $LIBFABRIC_LACKS.
For a cluster with EFA or GPUDirect, use --with-libfabric=DIR with 1.22 or later.])])
  AC_SUBST([LIBFABRIC_LACKS])
  AC_ARG_VAR([LIBFABRIC_LIBDIR], [where Weft looks for libfabric if the library path has none (default: where it is now)])
  : "${LIBFABRIC_LIBDIR:=`$PKG_CONFIG --variable=libdir libfabric`}"
  AC_DEFINE_UNQUOTED([WEFT_LIBFABRIC_LIBDIR], ["$LIBFABRIC_LIBDIR"], [Where to look if the library path has no libfabric.])

  weft_saved_CPPFLAGS=$CPPFLAGS
  weft_saved_LIBS=$LIBS
  CPPFLAGS="$LIBFABRIC_CFLAGS $CPPFLAGS"
  LIBS="$LIBFABRIC_LIBS -Wl,--allow-shlib-undefined $LIBS"
  AC_LINK_IFELSE(
    [AC_LANG_PROGRAM([[#include <rdma/fabric.h>]],
       [[fi_freeinfo(fi_dupinfo(0)); return fi_getinfo(0, 0, 0, 0, 0, 0) + fi_fabric(0, 0, 0);]])],
    [weft_fi_imports=`$OBJDUMP -T conftest$EXEEXT`],
    [AC_MSG_ERROR([cannot link to libfabric; config.log has the details])])
  CPPFLAGS=$weft_saved_CPPFLAGS
  LIBS=$weft_saved_LIBS

  _WEFT_FI_SYMBOL_VERSION([fi_getinfo], [WEFT_FI_GETINFO_VERSION])
  _WEFT_FI_SYMBOL_VERSION([fi_dupinfo], [WEFT_FI_DUPINFO_VERSION])
  _WEFT_FI_SYMBOL_VERSION([fi_freeinfo], [WEFT_FI_FREEINFO_VERSION])
  _WEFT_FI_SYMBOL_VERSION([fi_fabric], [WEFT_FI_FABRIC_VERSION])
])

# _WEFT_FI_SYMBOL_VERSION(FUNCTION, MACRO)
AC_DEFUN([_WEFT_FI_SYMBOL_VERSION], [
  AC_MSG_CHECKING([for the symbol version of $1])
  weft_version=`echo "$weft_fi_imports" | $SED -n 's/.*\(FABRIC_[[0-9.]]*\).* $1$/\1/p'`
  AS_IF([test -z "$weft_version"], [AC_MSG_ERROR([$1 has none: Weft needs libfabric as a shared library])])
  AC_MSG_RESULT([$weft_version])
  AC_DEFINE_UNQUOTED([$2], ["$weft_version"], [The symbol version of $1 that matches the headers.])
])
