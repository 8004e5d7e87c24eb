"""Splits into the answer's process and the checker's, before either has read the task.

Stdin is two groups of sections: the modules of this package, and then the task. A group is a line of eight
digits, that many bytes of names and sizes, and the contents.
"""

import posix
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

PACKAGE = "paddock_driver"


def read(size: int) -> str:
    """Reads with no buffer, so that nothing of the task comes in early."""
    data = bytearray()
    while len(data) < size:
        more = posix.read(0, min(size - len(data), 1 << 20))
        if not more:
            raise EOFError("stdin was cut short")
        data += more
    return data.decode("utf-8", "replace")


def sections() -> "dict[str, str]":
    words = read(int(read(9))).split()
    return {name: read(int(size)) for name, size in zip(words[::2], words[1::2])}


class Importer:
    """Serves this package, and adds site-packages when an import first needs them, which is rare."""

    def __init__(self, sources: "dict[str, str]") -> None:
        self.sources = sources

    def find_spec(self, name: str, *where: "Any") -> "Any":
        if name.partition(".")[0] == PACKAGE:
            return sys.modules["_frozen_importlib"].ModuleSpec(name, self, is_package=name == PACKAGE)
        if "site" in sys.modules:
            return None
        __import__("site").main()
        return next(filter(None, (finder.find_spec(name, *where) for finder in sys.meta_path)), None)

    def create_module(self, spec: "Any") -> None:
        return None

    def exec_module(self, module: "Any") -> None:
        source = self.sources.get(module.__name__.partition(".")[2], "")
        exec(compile(source, module.__name__, "exec"), vars(module))  # noqa: S102 - it is our own


def load(name: str) -> "Any":
    return __import__(f"{PACKAGE}.{name}", fromlist=["*"])


def main() -> None:
    sys.path[:] = [entry for entry in sys.path if entry]  # nothing in the workspace is imported
    sys.meta_path.append(Importer(sections()))
    link = load("link").Link
    load("confine")
    requests, replies = posix.pipe(), posix.pipe()
    child = posix.fork()
    if child == 0:
        posix.close(requests[1])
        posix.close(replies[0])
        load("candidate").main(link(requests[0], replies[1], guarded=False))
    else:
        posix.close(requests[0])
        posix.close(replies[1])
        load("checker").main(link(replies[0], requests[1], guarded=True), child, sections)


main()
