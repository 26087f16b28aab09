# shellcheck shell=bash
# What the benchmarks between network namespaces share. They source it with their arguments: [WEFT [OPTION...]].
# It sets `weft` and `options`, and starts the script again in namespaces of its own.
PATH=$PATH:/usr/sbin:/sbin

die() {
  echo "${0##*/}: $*" >&2
  exit 2
}

if [[ ${1:-} == -h || ${1:-} == --help ]]; then
  sed -n '2,/^[^#]/s/^# \?//p' "$0"
  exit
fi
weft=${1:-$([[ -x ./weft ]] && echo ./weft || echo weft)}
# shellcheck disable=SC2034
options=("${@:2}")

need() {
  local program
  for program; do command -v "$program" >/dev/null || die "cannot find $program"; done
}
command -v "$weft" >/dev/null || die "cannot find $weft; run this in the build folder, after \`make\`, or name the program"
need ip unshare

# The namespaces are named in a private /run, so they vanish with the script, however it ends.
if [[ -z ${SHAPED_LINKS_ISOLATED:-} ]]; then
  isolate=(unshare --map-root-user --mount --net)
  "${isolate[@]}" true || die "cannot make namespaces; try as root"
  SHAPED_LINKS_ISOLATED=1 exec "${isolate[@]}" "$0" "$@"
fi
mount -t tmpfs tmpfs /run
trap 'jobs -p | xargs -r kill 2>/dev/null || true' EXIT
unset WEFT_NICS NCCL_SOCKET_IFNAME

# shape MBIT: the queueing discipline for `tc qdisc add dev NIC`.
shape() { echo "root tbf rate $1mbit burst 512k latency 20ms"; }

# addSwitch NAME
addSwitch() { ip link add "$1" mtu 9000 up type bridge; }

# addHost NAME
addHost() {
  ip netns add "$1"
  ip -n "$1" link set lo up
}

# cable HOST NIC ADDRESS SWITCH [MBIT]: shaped both ways, if at all. The switch's port is named HOST-NIC.
cable() {
  ip link add "$1-$2" mtu 9000 master "$4" up type veth peer name "$2" mtu 9000 netns "$1"
  ip -n "$1" -batch - <<<"address add $3/24 dev $2"$'\n'"link set $2 up"
  [[ -n ${5:-} ]] || return 0
  tc -batch - <<<"qdisc add dev $1-$2 $(shape "$5")"
  tc -n "$1" -batch - <<<"qdisc add dev $2 $(shape "$5")"
}

# The kernel takes up to a second to report a new link as running.
awaitLinks() { sleep 1; }
