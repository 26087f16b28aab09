# WEFT_INSTRUMENTATION
# Adds --enable-sanitizers and --enable-fuzzers. Sets WEFT_SANITIZE (flags) and the conditionals SANITIZED and FUZZERS.
AC_DEFUN([WEFT_INSTRUMENTATION], [
  AC_ARG_ENABLE([sanitizers],
    [AS_HELP_STRING([--enable-sanitizers=LIST], [build with -fsanitize=LIST, such as address,undefined or thread])],
    [], [enable_sanitizers=no])
  AC_ARG_ENABLE([fuzzers], [AS_HELP_STRING([--enable-fuzzers], [build the libFuzzer targets (needs clang++)])])

  WEFT_SANITIZE=
  AS_IF([test "$enable_sanitizers" = yes], [enable_sanitizers=address,undefined])
  AS_IF([test "$enable_sanitizers" != no],
    [WEFT_SANITIZE="-fsanitize=$enable_sanitizers -fno-sanitize-recover=all -fno-omit-frame-pointer"])
  dnl That check opens a pipe, and so reports a false fault in a process that is out of descriptors.
  AS_CASE([$enable_sanitizers], [*undefined*], [WEFT_SANITIZE="$WEFT_SANITIZE -fno-sanitize=vptr"])
  AS_IF([test "$enable_fuzzers" = yes && test "$enable_sanitizers" = no],
    [AC_MSG_ERROR([--enable-fuzzers needs --enable-sanitizers, whose runtime counts the coverage])])

  AS_IF([test -n "$WEFT_SANITIZE"], [
    AC_MSG_CHECKING([whether $CXX links with $WEFT_SANITIZE])
    weft_saved_CXXFLAGS=$CXXFLAGS
    CXXFLAGS="$WEFT_SANITIZE $CXXFLAGS"
    AC_LINK_IFELSE([AC_LANG_PROGRAM()], [AC_MSG_RESULT([yes])],
      [AC_MSG_RESULT([no])
       AC_MSG_ERROR([the compiler lacks these sanitizers or their runtime (Debian, for clang++: libclang-rt-dev)])])
    CXXFLAGS=$weft_saved_CXXFLAGS])

  AC_SUBST([WEFT_SANITIZE])
  AM_CONDITIONAL([SANITIZED], [test -n "$WEFT_SANITIZE"])
  AM_CONDITIONAL([FUZZERS], [test "$enable_fuzzers" = yes])
])
