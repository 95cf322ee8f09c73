# shellcheck shell=bash
# Shared by the scripts: where the project is, its packages, and building it.

project=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)

# shellcheck disable=SC2034 # used by the scripts that source this
build_packages=(gcc libc6-dev meson ninja-build pkg-config libjson-c-dev libtraceevent-dev
	libpfm4-dev libpcre2-dev libncurses-dev collectd-dev uthash-dev
	libcurl4-gnutls-dev libmicrohttpd-dev libnats-dev libsqlite3-dev zlib1g-dev
	clang libbpf-dev libdw-dev)

# What the tests and the benchmarks share: their tools, and the peers.
# shellcheck disable=SC2034
lab_packages=(libcmocka-dev libfuse3-dev fuse3 util-linux linux-perf collectd-core intel-cmt-cat)

# shellcheck disable=SC2034
fuzz_packages=(clang libclang-rt-dev)

say() { echo "$(basename "$0"): $*" >&2; }

die() {
	say "$@"
	exit 1
}

# need_packages NAME...: install those that are missing, and say which.
need_packages() {
	local name missing=() as_root=()
	if ! command -v dpkg-query >/dev/null; then
		command -v meson >/dev/null && return
		die "this is not Debian; install your system's equivalents of: $*"
	fi
	for name; do
		[[ $(dpkg-query -W -f ' ${db:Status-Status}' "$name" 2>/dev/null) == *' installed'* ]] ||
			missing+=("$name")
	done
	((${#missing[@]})) || return 0
	say "installing ${missing[*]}"
	if ((EUID != 0)); then
		command -v sudo >/dev/null || die "as root, run: apt-get install ${missing[*]}"
		as_root=(sudo)
	fi
	quietly "${as_root[@]}" apt-get update
	quietly "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
		apt-get install -y --no-install-recommends "${missing[@]}"
}

# quietly COMMAND...: show its output only if it fails.
quietly() {
	local output
	output=$("$@" 2>&1 </dev/null) || die "$* failed:"$'\n'"$output"
}

# build FOLDER [MESON OPTION...]
build() {
	local folder=$project/$1
	shift
	if [[ ! -f $folder/build.ninja ]]; then
		say "building in ${folder#"$PWD"/}"
		quietly meson setup "$@" "$folder" "$project"
	elif (($#)); then
		quietly meson configure "$@" "$folder"
	fi
	quietly ninja -C "$folder"
}

