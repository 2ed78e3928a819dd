"""Frees, in a forked child, locks that belong to threads which the child does not have."""

import os
import sys
import threading
from functools import cached_property


def _unlock_properties() -> None:
    # In Python 3.11 a cached_property has one lock for all instances, held while it runs a pass.
    for name, module in list(sys.modules.items()):
        if name.startswith("fastexpr."):
            for owner in [value for value in vars(module).values() if isinstance(value, type)]:
                for member in vars(owner).values():
                    if isinstance(member, cached_property):
                        vars(member)["lock"] = threading.RLock()


def guard_forks() -> None:
    """Call once."""
    if sys.version_info < (3, 12) and hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_unlock_properties)
