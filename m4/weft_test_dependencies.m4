# WEFT_TEST_DEPENDENCIES
# Looks for what only `make check` needs. Sets MPI_CFLAGS, MPI_LIBS, MISSING_FOR_TESTS and the conditional CAN_TEST.
AC_DEFUN([WEFT_TEST_DEPENDENCIES], [
  MISSING_FOR_TESTS=
  WEFT_FIND_HEADER([catch2/catch.hpp], [], [MISSING_FOR_TESTS="$MISSING_FOR_TESTS catch2"])
  WEFT_FIND_HEADER([rapidcheck/catch.h], [], [MISSING_FOR_TESTS="$MISSING_FOR_TESTS librapidcheck-dev"])
  WEFT_FIND_HEADER([infiniband/verbs.h], [], [MISSING_FOR_TESTS="$MISSING_FOR_TESTS libibverbs-dev"])
  PKG_CHECK_MODULES([MPI], [ompi-c],
    [MPI_CFLAGS="-DOMPI_SKIP_MPICXX `echo " $MPI_CFLAGS" | $SED 's/ -I/ -isystem /g'`"],
    [MISSING_FOR_TESTS="$MISSING_FOR_TESTS libopenmpi-dev"])
  AC_SUBST([MISSING_FOR_TESTS])
  AM_CONDITIONAL([CAN_TEST], [test -z "$MISSING_FOR_TESTS"])
])
