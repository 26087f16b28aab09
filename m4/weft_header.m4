# WEFT_FIND_HEADER(HEADER, IF-FOUND, IF-MISSING, [CPPFLAGS])
# Only asks whether the header exists: compiling the large header-only libraries would take most of configure's time.
AC_DEFUN([WEFT_FIND_HEADER], [
  AC_MSG_CHECKING([for $1])
  weft_saved_CPPFLAGS=$CPPFLAGS
  CPPFLAGS="$4 $CPPFLAGS"
  AC_PREPROC_IFELSE([AC_LANG_SOURCE([[
#if !__has_include(<$1>)
#error missing
#endif
    ]])], [weft_found=yes], [weft_found=no])
  CPPFLAGS=$weft_saved_CPPFLAGS
  AC_MSG_RESULT([$weft_found])
  AS_IF([test "$weft_found" = yes], [$2], [$3])
])
