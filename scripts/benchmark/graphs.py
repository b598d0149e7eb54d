"""The networks that are measured, the same for every tool."""

import json
import random
from dataclasses import dataclass


@dataclass
class Graph:
    hosts: list[str]
    routers: list[str]
    links: list[tuple[str, str, float]]
    """Both ends, and the one-way delay in ms."""
    settings: str = ""
    """Further keys of every link, each with a comma before it."""

    def scenario(self) -> str:
        links = (
            f'{{ between = ["{a}", "{b}"], delay = "{ms}ms"{self.settings} }}'
            for a, b, ms in self.links
        )
        return (
            f"[topology]\nhosts = {json.dumps(self.hosts)}\n"
            f"routers = {json.dumps(self.routers)}\nlinks = [{', '.join(links)}]\n"
        )


def join(rng: random.Random, routers: list[str], links: float) -> list[tuple[str, str]]:
    """A random tree, and random links beyond it."""
    pairs = {(rng.randrange(late), late) for late in range(1, len(routers))}
    while len(pairs) < links:
        one, other = rng.sample(range(len(routers)), 2)
        pairs.add((min(one, other), max(one, other)))
    return [(routers[a], routers[b]) for a, b in sorted(pairs)]


def backbone(size: int) -> Graph:
    """Random routers with three links each on average, and a host on every ninth.

    A size of 117 gives 12 hosts, 105 routers and 170 links.
    """
    rng = random.Random(size)
    hosts = [f"h{number}" for number in range(round(size * 12 / 117))]
    routers = [f"r{number}" for number in range(size - len(hosts))]
    ends = join(rng, routers, 1.5 * len(routers))
    ends += zip(hosts, rng.sample(routers, len(hosts)))
    return Graph(hosts, routers, [(a, b, rng.randint(1, 10)) for a, b in ends])


def access(size: int) -> Graph:
    """A tenth are routers, joined at random. The rest hang on one each. It has twice as many links as hosts."""
    rng = random.Random(size)
    routers = [f"r{number}" for number in range(size // 10)]
    hosts = [f"h{number}" for number in range(size - len(routers))]
    ends = join(rng, routers, 2 * size - len(hosts))
    ends += [(host, rng.choice(routers)) for host in hosts]
    return Graph(hosts, routers, [(a, b, rng.randint(1, 10)) for a, b in ends])


def line(links: int, delay_ms: float, settings: str = "") -> Graph:
    """From host a to host b."""
    routers = [f"r{number}" for number in range(1, links)]
    stops = ["a", *routers, "b"]
    pairs = zip(stops, stops[1:])
    return Graph(["a", "b"], routers, [(a, b, delay_ms) for a, b in pairs], settings)
