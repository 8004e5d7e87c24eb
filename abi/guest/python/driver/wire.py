"""Writes values as text and reads them back. Reading runs no code of the writer's.

A message is records, parted by semicolons: the value, and then the content of each mutable object in it. A
record is words, each a letter and a detail, that build a stack. A reply numbers its objects on from its
request's, and gives their content again, so what a call does to its arguments is seen by the caller.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

    from .link import Link

CONSTANTS = {"N": None, "T": True, "F": False}
CONTAINERS = {"list": list, "dict": dict, "set": set}
UNCHANGED = "="
BULK_LENGTH = 2000


def rare() -> "Any":
    from . import rare_values

    return rare_values


def bulk() -> "Any":
    from . import bulk

    return bulk


def content(mutable: "Any") -> "Iterable[Any]":
    if isinstance(mutable, (list, set)):
        return mutable
    entries = mutable if isinstance(mutable, dict) else rare().content(mutable)
    return [part for entry in entries.items() for part in entry]


def fill(mutable: "Any", items: "list[Any]") -> None:
    if isinstance(mutable, list):
        mutable[:] = items
    elif isinstance(mutable, set):
        mutable.clear()
        mutable.update(items)
    elif isinstance(mutable, dict):
        mutable.clear()
        mutable.update(dict(zip(items[::2], items[1::2])))
    else:
        rare().fill(mutable, dict(zip(items[::2], items[1::2])))


class Exchange:
    """The values of one request and its reply."""

    def __init__(self, link: "Link") -> None:
        self.link = link
        self.mutables: list[Any] = []
        self.places: dict[int, int] = {}
        self.received: list[str] = []

    def encode(self, value: "Any") -> str:
        records = [" ".join(self.words([value]))]
        for place, mutable in enumerate(self.mutables):  # it grows meanwhile
            # The checker's own objects go one by one, so that they keep their identities.
            is_result = not self.link.guarded and place >= len(self.received)
            is_bulk = is_result and type(mutable) is list and len(mutable) >= BULK_LENGTH
            record = (is_bulk and bulk().pack(mutable)) or " ".join(self.words(content(mutable)))
            records.append(UNCHANGED if self.received[place : place + 1] == [record] else record)
        return ";".join(records)

    def words(self, items: "Iterable[Any]") -> "list[str]":
        words = []
        for item in items:
            kind = type(item)
            if kind is int:
                words.append(f"i{item:x}")
            elif kind is str:
                words.append("s" + item.encode("utf-8", "surrogatepass").hex())
            elif kind is float and item == item:  # noqa: PLR0124 - a NaN has an identity to keep
                words.append(f"f{item!r}")
            elif kind is bool or item is None:
                words.append(str(item)[0])
            elif kind is tuple:
                words += [*self.words(item), f"t{len(item)}"]
            elif kind is list or kind is dict or kind is set:
                words.append(self.mention(item, kind.__name__))
            elif kind is type(fill) or kind is self.link.remote:
                words.append(self.link.lend(item))
            else:
                words += rare().words(self, item)
        return words

    def mention(self, mutable: "Any", kind: str) -> str:
        """Returns the word for a mutable object, whose content follows in a record of its own."""
        place = self.places.setdefault(id(mutable), len(self.mutables))
        if place == len(self.mutables):
            self.mutables.append(mutable)
        return f"m{place}:{kind}"

    def decode(self, message: str) -> "Any":
        first, *self.received = message.split(";")
        (value,) = self.items(first)
        contents = [(at, self.items(record)) for at, record in enumerate(self.received) if record != UNCHANGED]
        for place, items in reversed(contents):  # a key is whole before it is hashed
            fill(self.mutables[place], items)
        return value

    def items(self, record: str) -> "list[Any]":
        stack: list[Any] = []
        for word in record.split():
            letter, detail = word[0], word[1:]
            if letter == "i":
                stack.append(int(detail, 16))
            elif letter == "s":
                stack.append(bytes.fromhex(detail).decode("utf-8", "surrogatepass"))
            elif letter == "f":
                stack.append(float(detail))
            elif letter == "t":
                start = len(stack) - int(detail)
                stack[start:] = [tuple(stack[start:])]
            elif letter == "m":
                stack.append(self.mutable(*detail.split(":", 1)))
            elif letter == "h":
                stack.append(self.link.borrow(int(detail)))
            elif letter == "y":
                stack.append(self.link.lent[int(detail)])
            elif letter == "p":
                stack += bulk().unpack(detail)
            elif letter == "x":
                stack.append(rare().make(self.link, detail, stack.pop()))
            else:
                stack.append(CONSTANTS[word])
        return stack

    def mutable(self, place: str, kind: str) -> "Any":
        if int(place) == len(self.mutables):
            self.mention(CONTAINERS[kind]() if kind in CONTAINERS else rare().empty(self.link, kind), kind)
        return self.mutables[int(place)]
