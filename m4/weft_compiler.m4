# WEFT_COMPILER
# Checks for C++20 and starts WEFT_CXXFLAGS. CXXFLAGS belongs to the user and is left as it was.
AC_DEFUN([WEFT_COMPILER], [
  AC_MSG_CHECKING([whether $CXX supports C++20])
  weft_saved_CXXFLAGS=$CXXFLAGS
  CXXFLAGS="-std=c++20 $CXXFLAGS"
  AC_COMPILE_IFELSE(
    [AC_LANG_PROGRAM([[#include <span>]], [[return static_cast<int>(std::span<int>().size());]])],
    [AC_MSG_RESULT([yes])],
    [AC_MSG_RESULT([no])
     WEFT_MISSING([compiler], [a C++20 compiler, such as g++ 11 or clang++ 14])])
  CXXFLAGS=$weft_saved_CXXFLAGS

  WEFT_CXXFLAGS="-std=c++20 -pthread -fvisibility=hidden -fvisibility-inlines-hidden"
  WEFT_WARNINGS="-Wall -Wextra -Wshadow -Wconversion"
  dnl g++ takes the files of a unit (see Makefile.am) for headers, in which private types would be a mistake.
  WEFT_CXX_WARNINGS=
  AC_COMPILE_IFELSE([AC_LANG_PROGRAM([[#ifdef __clang__
    #error
    #endif]])], [WEFT_CXX_WARNINGS=-Wno-subobject-linkage])
  AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat compiler warnings as errors])])
  AS_IF([test "$enable_werror" = yes], [WEFT_WARNINGS="$WEFT_WARNINGS -Werror"])
  AC_SUBST([WEFT_CXXFLAGS])
  AC_SUBST([WEFT_WARNINGS])
  AC_SUBST([WEFT_CXX_WARNINGS])
])

# WEFT_LET_COMPILER_LINK
# libtool links C++ libraries with -nostdlib and its own list of runtime libraries, which silently overrides
# -static-libstdc++ and -static-libgcc. This leaves the choice to the compiler. It must follow LT_INIT.
AC_DEFUN([WEFT_LET_COMPILER_LINK], [
  archive_cmds_CXX=`printf '%s\n' "$archive_cmds_CXX" | $SED 's/ -nostdlib//'`
  archive_expsym_cmds_CXX=`printf '%s\n' "$archive_expsym_cmds_CXX" | $SED 's/ -nostdlib//'`
  predep_objects_CXX= postdep_objects_CXX= predeps_CXX= postdeps_CXX=
])
