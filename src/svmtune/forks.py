"""A forked child has only the thread that forked, so no other thread may leave a lock to it."""

import os
import sys
import threading
from collections.abc import Callable
from functools import cached_property
from typing import Any


def around_forks(lock: Any, in_child: Callable[[], None] = lambda: None) -> None:
    """A fork waits for the reentrant `lock`, so the child has it free and its data whole."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
        )
        os.register_at_fork(after_in_child=in_child)


def _unlock_cached_properties() -> None:
    """Before Python 3.12, each `cached_property` has one lock for all instances of its class."""
    modules = [module for name, module in sys.modules.items() if name.startswith("svmtune.")]
    classes = {
        each for module in modules for each in vars(module).values() if isinstance(each, type)
    }
    for owner in classes:
        for attribute in vars(owner).values():
            if isinstance(attribute, cached_property):
                vars(attribute)["lock"] = threading.RLock()


if hasattr(os, "register_at_fork") and sys.version_info < (3, 12):
    os.register_at_fork(after_in_child=_unlock_cached_properties)
