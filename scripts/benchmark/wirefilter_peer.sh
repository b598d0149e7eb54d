#!/bin/bash
# wirefilter_peer.sh DELAY_MS SCRIPT: runs the script in host a, whose link to host b goes through
# wirefilter. In the script, `$IN_B` runs a command in b, and `$B` is b's address.
set -euo pipefail

mkdir -p /run/netns
mount -t tmpfs none /run/netns
number=0
for host in a b; do
  number=$((number + 1))
  ip -batch - <<BATCH
netns add $host
link add bridge-$host up type bridge
link add to-$host master bridge-$host up type veth peer name eth0 netns $host
tuntap add tap-$host mode tap
link set tap-$host master bridge-$host up
BATCH
  ip -n "$host" -batch - <<BATCH
address add 10.0.0.$number/24 dev eth0
link set eth0 up
link set lo up
BATCH
done
vde_switch --daemon --hub --tap tap-a --sock "$PWD/hub" &>/dev/null
sleep infinity | wirefilter --vde-plug "$PWD/hub:tap://tap-b" --delay "$1" &>/dev/null &
ip netns exec a ping -c3 -i0.2 -w10 10.0.0.2 >/dev/null
IN_B='ip netns exec b' B=10.0.0.2 ip netns exec a sh -c "$2"
