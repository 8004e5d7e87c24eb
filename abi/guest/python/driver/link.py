"""The line between the checker and the answer. What cannot cross it as data is lent, and used from afar."""

import posix
import sys

from .wire import Exchange

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# What may be done with a lent object. None of it compares, so a lent object equals only itself.
OPERATIONS: "dict[str, Any]" = {
    "__call__": lambda *call, **keywords: call[0](*call[1:], **keywords),
    "__iter__": iter,
    "__next__": next,
    "__len__": len,
    "__bool__": bool,
    "__getattr__": getattr,
    "__setattr__": setattr,
    "__getitem__": lambda container, key: container[key],
    "__setitem__": lambda container, key, value: container.__setitem__(key, value),
    "__instancecheck__": lambda kind, value: isinstance(value, kind),
    "__str__": str,
    "__repr__": repr,
    "__int__": int,
    "__float__": float,
}
# What the answer may do with an object of the checks'. Its attributes would lead to all the rest.
GUARDED_OPERATIONS = ("__call__", "__iter__", "__next__", "__len__", "__bool__")


class Lost(BaseException):
    """The other process has ended, or has written nonsense."""


class Link:
    """One end of the line. The checker's is guarded."""

    def __init__(self, reads: int, writes: int, guarded: bool) -> None:
        self.reader, self.writer = open(reads, "rb"), open(writes, "wb")  # noqa: SIM115 - they last to the end
        self.guarded = guarded
        self.remote: Any = type("Remote", (), {name: self.method(name) for name in OPERATIONS})
        self.lent: list[Any] = []
        self.borrowed: dict[int, Any] = {}
        self.handles: dict[int, str] = {}  # the word for each object that is lent or borrowed, by its id
        self.names: dict[str, Any] = {}  # this side's globals
        self.shared: dict[str, Any] = {}  # classes that both sides know; None stands for the one in names
        self.call_seconds = 0.0  # the processor time that each request may take, if not 0
        self.calls = 0
        self.last_call: Any = None
        self.lost = False

    def method(self, operation: str) -> "Any":
        def forward(*arguments: "Any", **keywords: "Any") -> "Any":
            if operation == "__getattr__" and arguments[1].startswith("__") and arguments[1] != "__name__":
                raise AttributeError(arguments[1])  # such as a hook by which a library lets an object compare
            if operation != "__call__":
                return self.ask(operation, arguments, keywords)
            self.calls += 1
            self.last_call = call = [arguments, keywords]
            call.append(self.ask(operation, arguments, keywords))
            return call[2]

        return forward

    def lend(self, value: "Any") -> str:
        if id(value) not in self.handles:
            self.handles[id(value)] = f"h{len(self.lent)}"
            self.lent.append(value)
        return self.handles[id(value)]

    def borrow(self, number: int) -> "Any":
        if number not in self.borrowed:
            self.borrowed[number] = self.remote()
            self.handles[id(self.borrowed[number])] = f"y{number}"
        return self.borrowed[number]

    def send(self, message: str) -> None:
        self.writer.write(message.encode() + b"\n")
        self.writer.flush()

    def ask(self, operation: str, arguments: "Any", keywords: "Any") -> "Any":
        """Has the other side do something, and serves its own requests until it has."""
        exchange = Exchange(self)
        request = exchange.encode((operation, arguments, tuple(keywords.items()), self.call_seconds))
        try:
            self.send("?" + request)
            returned, result = exchange.decode(self.serve())
            if not returned:
                from .failure import rebuild

                result = rebuild(self, operation, *result)
        except Exception as cause:
            self.lost = True  # for good, even if the checks catch everything
            raise Lost from cause
        if not returned:
            raise result
        return result

    def serve(self) -> str:
        """Serves requests until a reply comes."""
        while True:
            message = self.reader.readline().decode()
            if not message.endswith("\n"):
                raise EOFError
            if message[0] != "?":
                return message[:-1]
            exchange = Exchange(self)
            operation, arguments, keywords, seconds = exchange.decode(message[1:-1])
            if self.guarded and (operation not in GUARDED_OPERATIONS or not self.has_lent(arguments[0])):
                raise PermissionError(f"{operation} on an object of the checks")
            self.send(exchange.encode(self.perform(operation, arguments, dict(keywords), seconds)))

    def has_lent(self, value: "Any") -> bool:
        return self.handles.get(id(value), "").startswith("h")

    def perform(self, operation: str, arguments: "Any", keywords: "Any", seconds: float) -> "tuple[bool, Any]":
        pid = posix.getpid()
        timer = sys.modules["_signal"] if seconds and not self.guarded else None
        try:
            if timer:
                timer.setitimer(timer.ITIMER_PROF, seconds)
            return True, OPERATIONS[operation](*arguments, **keywords)
        except BaseException as raised:  # noqa: BLE001 - calling exit is a wrong answer too
            from .failure import describe

            return False, describe(self, raised)
        finally:
            if timer:
                timer.setitimer(timer.ITIMER_PROF, 0)
            if posix.getpid() != pid:
                posix._exit(0)  # a fork of the answer's has no say
            for stream in (sys.__stdout__, sys.__stderr__):
                if stream and not stream.closed:
                    stream.flush()
