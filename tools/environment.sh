# shellcheck shell=bash
# Sourced by the scripts in tools/: strict mode, the checkout as working folder, and where the
# things that tools/setup and tools/guest fetch are kept.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

export UNSPOOL_DEV_CACHE=${UNSPOOL_DEV_CACHE:-/var/cache/unspool-dev}
export PYTHONDONTWRITEBYTECODE=1
export PATH=$PATH:/usr/sbin:/sbin:$UNSPOOL_DEV_CACHE/prometheus/usr/bin
# Debian's login shells set this, and libdw and gdb then go to the network.
unset DEBUGINFOD_URLS

# The versions that this release of Debian has. Tests and scripts name LLVM's tools without one.
llvm='' php='' python='' mimalloc_package='' tcmalloc_package=''
release=tools/releases/$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
if [[ -f $release ]]; then
    # shellcheck source=tools/releases/bookworm
    source "$release"
    PATH=/usr/lib/llvm-$llvm/bin:$PATH
fi

fail() {
    echo "${0##*/}: $*" >&2
    exit 1
}

# Prints the comment that opens the running script.
usage() {
    sed -n '2,/^$/s/^# \?//p' "tools/${0##*/}"
}

case ${1-} in
-h | --help)
    usage
    exit
    ;;
esac
