# What the build needs and the host lacks is gathered, and named in one message with the commands that install it.

# _WEFT_PACKAGES(NAME): its packages for apt, dnf and conda.
m4_define([_WEFT_PACKAGES], [m4_case([$1],
  [compiler], [[g++], [gcc-c++], [cxx-compiler]],
  [make], [[make], [make], [make]],
  [pkg-config], [[pkgconf], [pkgconf-pkg-config], [pkg-config]],
  [libfabric], [[libfabric-dev libibverbs-dev], [libfabric-devel rdma-core-devel], [libfabric=1.22]],
  [hwloc], [[libhwloc-dev], [hwloc-devel], [libhwloc libxml2-devel]],
  [libevent], [[libevent-dev], [libevent-devel], [libevent]],
  [fmt], [[libfmt-dev], [fmt-devel], [fmt]],
  [tl::expected], [[libexpected-dev], [expected-devel], [cpp-expected]],
  [CLI11], [[libcli11-dev], [cli11-devel], [cli11]],
  [nlohmann-json], [[nlohmann-json3-dev], [json-devel], [nlohmann_json]],
  [m4_fatal([no packages are listed for $1])])])
m4_define([_WEFT_ADD_PACKAGES], [weft_apt="$weft_apt $1" weft_dnf="$weft_dnf $2" weft_conda="$weft_conda $3"])

# WEFT_MISSING(NAME, DESCRIPTION)
AC_DEFUN([WEFT_MISSING], [
  weft_missing="$weft_missing
  - $2"
  _WEFT_ADD_PACKAGES(_WEFT_PACKAGES([$1]))
])

# WEFT_REQUIRE_HEADER(HEADER, NAME)
AC_DEFUN([WEFT_REQUIRE_HEADER], [WEFT_FIND_HEADER([$1], [], [WEFT_MISSING([$2], [$2 (the header $1)])])])

# WEFT_REQUIRE_MODULES(VARIABLE-PREFIX, PKG-CONFIG-MODULES, NAME)
AC_DEFUN([WEFT_REQUIRE_MODULES], [PKG_CHECK_MODULES([$1], [$2], [], [WEFT_MISSING([$3], [$3 (pkg-config: $2)])])])

# WEFT_STOP_IF_MISSING
AC_DEFUN([WEFT_STOP_IF_MISSING], [
  AS_IF([test -n "$weft_missing"], [AC_MSG_ERROR([Weft needs these, which are missing:$weft_missing
Install them with one of:
  sudo apt-get install$weft_apt
  sudo dnf install$weft_dnf
  conda install -c conda-forge$weft_conda
On RHEL, dnf needs the EPEL and CRB repositories. Where the system's compiler or libfabric is too old, use conda's.
The tarball needs none of these: see docs/install.md.])])
])

# WEFT_BUILD_TOOLS
# Goes ahead of Autoconf's own checks, which stop at the first missing tool.
AC_DEFUN([WEFT_BUILD_TOOLS], [
  weft_missing= weft_apt= weft_dnf= weft_conda=
  weft_has_one_of() { for weft_program; do command -v "$weft_program" >/dev/null && return; done; }
  AS_IF([weft_has_one_of $MAKE make gmake], [], [WEFT_MISSING([make], [GNU make])])
  AS_IF([weft_has_one_of $PKG_CONFIG pkg-config], [], [WEFT_MISSING([pkg-config], [pkg-config])])
  AS_IF([weft_has_one_of $CXX g++ c++ clang++], [], [
    WEFT_MISSING([compiler], [a C++20 compiler, without which the libraries cannot be looked for. The commands install those too])
    m4_foreach([weft_library], [[libfabric], [hwloc], [libevent], [fmt], [tl::expected], [CLI11], [nlohmann-json]],
      [_WEFT_ADD_PACKAGES(_WEFT_PACKAGES(weft_library))
    ])
    WEFT_STOP_IF_MISSING])
])
