"""Finds the `skewlab` program without `PATH`."""

import functools
import os
from importlib import metadata
from pathlib import Path


def binary() -> Path:
    """The program that `SKEWLAB_BINARY` names, or else the one that came with this package."""
    chosen = os.environ.get("SKEWLAB_BINARY")
    return Path(chosen).absolute() if chosen else _installed()


@functools.cache
def _installed() -> Path:
    # `pip install --target` moves the program here after it has recorded another place.
    places = [Path(__file__).parent.parent / "bin" / "skewlab"]
    for package in metadata.distributions(name="skewlab"):
        files = [it for it in package.files or [] if it.name == "skewlab"]
        places += [Path(it.locate()) for it in files]
    for place in places:
        if place.is_file():
            return place.resolve()
    raise FileNotFoundError(
        "the skewlab program is missing; install the wheel again, or set SKEWLAB_BINARY"
    )
