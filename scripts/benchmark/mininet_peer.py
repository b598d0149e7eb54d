"""Prints the seconds that Mininet takes to build a routed backbone of the given size.

The links are left unshaped, and planning, importing and tearing down are not timed. All of that
favours Mininet.
"""

import sys
import time
from collections import defaultdict
from ipaddress import IPv4Address
from pathlib import Path

import mininet.net
from graphs import Graph, backbone


def plan(graph: Graph) -> tuple[dict[str, IPv4Address], dict[str, list[str]]]:
    """Each node's address, and the `ip` commands that let it reach every other."""
    nodes = graph.hosts + graph.routers
    address = {node: IPv4Address("10.128.0.1") + at for at, node in enumerate(nodes)}
    commands = {
        n: ["link set lo up", f"address add {address[n]} dev lo"] for n in nodes
    }
    gateways: dict[str, dict[str, IPv4Address]] = defaultdict(dict)
    for number, (a, b, _) in enumerate(graph.links):
        low = IPv4Address("10.0.0.0") + 2 * number
        for node, own, peer, other in (a, low, b, low + 1), (b, low + 1, a, low):
            commands[node].append(f"address add {own}/31 dev {node}-{peer}")
            commands[node].append(f"link set {node}-{peer} up")
            gateways[node][peer] = other
    for node in nodes:
        ways = dict(gateways[node])
        reached = list(ways)
        for near in reached:
            for far in gateways[near].keys() - ways.keys() - {node}:
                ways[far] = ways[near]
                reached.append(far)
        routes = {str(address[far]): way for far, way in ways.items()}
        if node in graph.hosts:
            routes = {"default": ways[reached[0]]}
        for prefix, way in routes.items():
            commands[node].append(f"route add {prefix} via {way} src {address[node]}")
    return address, commands


def main() -> None:
    graph = backbone(int(sys.argv[1]))
    address, commands = plan(graph)
    for name, lines in commands.items():
        Path(name).write_text("\n".join(lines) + "\n")
    # It would raise limits for the whole machine.
    mininet.net.fixLimits = lambda: None

    start = time.monotonic()
    net = mininet.net.Mininet(controller=None)
    nodes = [net.addHost(name, ip=None) for name in commands]
    for a, b, _ in graph.links:
        net.addLink(a, b, intfName1=f"{a}-{b}", intfName2=f"{b}-{a}")
    net.start()
    for node in nodes:
        node.sendCmd(f"echo 1 >/proc/sys/net/ipv4/ip_forward; ip -batch {node.name}")
    complaints = "".join(node.waitOutput() for node in nodes)
    seconds = time.monotonic() - start

    answer = nodes[0].cmd(f"ping -c1 -w5 {address[graph.hosts[-1]]}")
    if complaints or " 1 received" not in answer:
        sys.exit(f"Mininet's network does not work: {complaints}{answer}")
    print(seconds)


if __name__ == "__main__":
    main()
