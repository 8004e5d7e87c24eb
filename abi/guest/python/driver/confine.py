"""Limits a process, and keeps the answer's out of the checker's, as far as the system allows."""

import posix
import resource
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

PR_SET_DUMPABLE, PR_SET_NO_NEW_PRIVS = 4, 38
LANDLOCK_CREATE_RULESET, LANDLOCK_ADD_RULE, LANDLOCK_RESTRICT_SELF = 444, 445, 446
LANDLOCK_SCOPE_SIGNAL = 2
# Landlock's rights to change files, in its versions 1, 2, and 3 or later.
WRITES = (0x1FF2, 0x3FF2, 0x7FF2)


def c_functions(*names: str) -> "list[Any]":
    """Returns functions of Linux's C library, without the slow import of ctypes. Elsewhere they just fail."""
    try:
        c: Any = __import__("_ctypes")
    except ImportError:
        c = None
    if c is None or sys.platform != "linux":
        return [lambda *arguments: -1 for name in names]
    integer = type("integer", (c._SimpleCData,), {"_type_": "i"})
    function = type("function", (c.CFuncPtr,), {"_flags_": c.FUNCFLAG_CDECL, "_restype_": integer})
    library = type("library", (), {"_handle": c.dlopen(None)})
    return [function((name, library)) for name in names]


prctl, syscall = c_functions("prctl", "syscall")


def limit(megabytes: int, seconds: int = 0) -> None:
    """Limits this process's address space and, unless seconds is 0, its processor time."""
    limits = {resource.RLIMIT_CORE: (0, 0), resource.RLIMIT_AS: (megabytes << 20, megabytes << 20)}
    if seconds:
        limits[resource.RLIMIT_CPU] = (seconds, seconds + 1)
    for kind, values in limits.items():
        try:
            resource.setrlimit(kind, values)
        except (ValueError, OSError):
            pass  # the sandbox's own limit is lower, or the system has none


def hide() -> None:
    """Closes this process's memory and descriptors to all that lack CAP_SYS_PTRACE."""
    prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)


def enclose() -> None:
    """Has Landlock keep this process from looking into or signalling others, and from changing Python."""
    version = syscall(LANDLOCK_CREATE_RULESET, None, 0, 1)
    if version < 1:
        return
    writes = WRITES[min(version, 3) - 1].to_bytes(8, sys.byteorder)
    scope = (LANDLOCK_SCOPE_SIGNAL if version >= 6 else 0).to_bytes(8, sys.byteorder)
    rules = syscall(LANDLOCK_CREATE_RULESET, writes + bytes(8) + scope, 24, 0)
    own = [posix.environ.get(name, b"/tmp").decode(errors="replace") for name in (b"HOME", b"TMPDIR")]
    for path in {posix.getcwd(), "/tmp", "/var/tmp", "/dev", *own}:
        if sys.base_prefix.startswith(path.rstrip("/") + "/"):
            continue
        try:
            directory = posix.open(path, posix.O_RDONLY)
        except OSError:
            continue
        syscall(LANDLOCK_ADD_RULE, rules, 1, writes + directory.to_bytes(4, sys.byteorder), 0)
        posix.close(directory)
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    syscall(LANDLOCK_RESTRICT_SELF, rules, 0)
