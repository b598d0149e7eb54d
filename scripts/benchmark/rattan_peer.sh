#!/bin/bash
# rattan_peer.sh RATTAN DELAY RATE SCRIPT: runs the script in host a, whose link to host b goes through
# Rattan. RATE may be empty. In the script, `$IN_B` runs a command in b, and `$B` is b's address.
set -euo pipefail

mount -t tmpfs none /run
mkdir /run/netns
ip link set lo up
settings=(--uplink-delay "$2" --downlink-delay "$2")
[[ -z $3 ]] || settings+=(--uplink-bandwidth "$3" --downlink-bandwidth "$3")
# b is the network of this script, which is the first process of its namespaces.
export IN_B='nsenter --target 1 --net' XDG_CACHE_HOME=$PWD
"$1" link "${settings[@]}" -- sh -c "B=\$RATTAN_BASE; { $4
} >$PWD/said" >&2
cat said
