"""Splits what `kubectl get -o json` or `-o yaml` wrote into each object's kind and JSON."""

from policies.formats.dumps.errors import DumpError
from policies.formats.dumps.read import read_dump

__all__ = ["DumpError", "read_dump"]
