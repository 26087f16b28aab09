# WEFT_CUDA
# Looks for the headers of CUDA, NCCL and NVTX, all optional. Sets CUDA_CPPFLAGS, CUDA_LDFLAGS and the conditionals
# HAVE_CUDA, HAVE_NCCL and HAVE_NVTX.
AC_DEFUN([WEFT_CUDA], [
  AC_ARG_WITH([cuda],
    [AS_HELP_STRING([--with-cuda=DIR], [use the CUDA Toolkit under DIR (default: CUDA_HOME or /usr/local/cuda, if there)])],
    [], [with_cuda=auto])
  AS_CASE([$with_cuda], [auto|yes], [weft_cuda_home=${CUDA_HOME:-/usr/local/cuda}], [weft_cuda_home=$with_cuda])

  weft_cuda=no
  weft_nccl=no
  weft_nvtx=no
  AS_IF([test "$with_cuda" != no], [
    WEFT_FIND_HEADER([cuda.h], [weft_cuda=yes], [], [-isystem $weft_cuda_home/include])
    AS_IF([test "$weft_cuda" = no && test "$with_cuda" != auto],
      [AC_MSG_ERROR([cuda.h is not in $weft_cuda_home/include])])])

  AS_IF([test "$weft_cuda" = yes], [
    AS_IF([test -f "$weft_cuda_home/include/cuda.h" && test "$weft_cuda_home" != /usr], [
      CUDA_CPPFLAGS="-isystem $weft_cuda_home/include"
      CUDA_LDFLAGS="-L$weft_cuda_home/lib64"])
    AC_DEFINE([WEFT_HAVE_CUDA], [1], [Defined if the CUDA Toolkit's headers are present.])
    WEFT_FIND_HEADER([nccl.h], [weft_nccl=yes], [], [$CUDA_CPPFLAGS])])

  # NVTX comes with the toolkit, and also by itself.
  AS_IF([test "$with_cuda" != no], [
    WEFT_FIND_HEADER([nvtx3/nvToolsExt.h],
      [weft_nvtx=yes
       AC_DEFINE([WEFT_HAVE_NVTX], [1], [Defined if the headers of NVTX 3 are present.])], [], [$CUDA_CPPFLAGS])])

  AC_SUBST([CUDA_CPPFLAGS])
  AC_SUBST([CUDA_LDFLAGS])
  AM_CONDITIONAL([HAVE_CUDA], [test "$weft_cuda" = yes])
  AM_CONDITIONAL([HAVE_NCCL], [test "$weft_nccl" = yes])
  AM_CONDITIONAL([HAVE_NVTX], [test "$weft_nvtx" = yes])
])
