#!/bin/bash
# veth_peer.sh SCRIPT: runs the script in host a, which a plain veth pair joins to host b at `$B`.
set -euo pipefail

mount -t tmpfs none /run
ip netns add b
ip link add eth0 up type veth peer name eth0 netns b
ip address add 10.0.0.1/24 dev eth0
ip -n b address add 10.0.0.2/24 dev eth0
ip -n b link set eth0 up
ping -c2 -i0.2 -w10 10.0.0.2 >/dev/null
B=10.0.0.2 sh -c "$1"
