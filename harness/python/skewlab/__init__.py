"""Runs programs in Linux network namespaces over shaped links, and breaks those links on demand."""

from ._binary import binary
from ._lab import Lab, Verdict, up
from ._session import LabError

__all__ = ["Lab", "LabError", "Verdict", "binary", "up"]
