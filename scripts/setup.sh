# shellcheck shell=bash
# What scripts/quickstart, scripts/test and .ci/run share. Source it from the top of the source tree.

build_packages=(g++ make autoconf automake libtool pkgconf
  libfabric-dev libibverbs-dev libhwloc-dev libevent-dev libfmt-dev libexpected-dev libcli11-dev nlohmann-json3-dev)
test_packages=(catch2 librapidcheck-dev libibverbs-dev libopenmpi-dev openmpi-bin iproute2 nftables procps jq)

source_dir=$PWD
cores=$(nproc)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/weft

# Autoconf allows no build elsewhere once the source tree itself is configured.
if [ -f config.status ]; then build_dir=${BUILD_DIR:-.}; else build_dir=${BUILD_DIR:-build}; fi

say() { printf '== %s\n' "$*"; }

die() {
  printf '%s: %s\n' "$0" "$*" >&2
  exit 1
}

# install_missing PACKAGE...
install_missing() {
  if ! command -v apt-get >/dev/null; then
    say "No apt-get here, so assuming that the equivalents of these Debian packages are installed: $*"
    return
  fi
  local package missing=() as_root=()
  for package; do
    dpkg-query --show --showformat='${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed ||
      missing+=("$package")
  done
  [ ${#missing[@]} -gt 0 ] || return 0

  if [ "$(id -u)" != 0 ]; then
    command -v sudo >/dev/null || die "sudo is missing. As root, run: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  say "Installing ${missing[*]}"
  # One broken source in the user's list should not stop us if the packages come from another.
  "${as_root[@]}" apt-get update -qq || say "apt-get update failed; trying with the package lists as they are"
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

# Puts promtool on PATH. Debian 12 has it only beside a server that would start, so that package is just unpacked.
provide_promtool() {
  export PATH=$PATH:$cache/promtool/usr/bin
  ! command -v promtool >/dev/null || return 0
  command -v apt-get >/dev/null || return
  say "Unpacking promtool into $cache/promtool"
  local package=prometheus lists=(-o Dir::State::Lists="$cache/promtool/lists" -o Dir::Cache= -o APT::Sandbox::User="$(id -un)")
  (
    mkdir -p "$cache/promtool/lists/partial" && cd "$cache/promtool" || exit
    # Lists of its own are fresh, and need no root.
    apt-get "${lists[@]}" update -qq 2>/dev/null || true
    ! apt-cache "${lists[@]}" show promtool >/dev/null 2>&1 || package=promtool
    apt-get "${lists[@]}" download -qq $package && dpkg-deb --fsys-tarfile ./*.deb | tar -x ./usr/bin/promtool || exit
    rm -rf lists ./*.deb
  )
}

# conda_environment NAME PACKAGE...
# Prints the prefix of an environment with those packages of conda-forge. It is made once for each list of them.
conda_environment() {
  local prefix
  prefix=$cache/$1-$(cksum <<<"${*:2}" | cut -d' ' -f1)
  if [ ! -e "$prefix/complete" ]; then
    command -v micromamba >/dev/null ||
      die "this needs packages of conda-forge, through micromamba, which is not on PATH. It is a single program that" \
        "needs no root; install it as the Mamba project's documentation describes."
    say "Installing ${*:2}" >&2
    rm -rf "$prefix"
    micromamba create --yes --quiet --prefix "$prefix" --override-channels -c conda-forge "${@:2}" >&2 || return
    touch "$prefix/complete"
  fi
  echo "$prefix"
}

generate_configure() {
  say "Generating configure"
  autoreconf --install
}

# configure_in FOLDER [OPTION...]
configure_in() {
  local folder=$1
  shift
  say "Configuring in $folder"
  mkdir -p "$folder"
  # By a relative path, so that ccache takes builds in different copies of the tree for the same.
  (cd -P "$folder" && "$(realpath --relative-to=. "$source_dir")/configure" --quiet "$@")
}

# make_in FOLDER [ARGUMENT...]
make_in() { make --no-print-directory -C "$@"; }
