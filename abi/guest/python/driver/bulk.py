"""A quick way for a long list of plain values to cross, which may have a hundred million of them.

Both ends refuse every class, so what is read can only be numbers, texts and the built-in containers.
"""

import io
import pickle
import zlib

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn


class Writer(pickle.Pickler):
    def reducer_override(self, value: "Any") -> "NoReturn":
        raise pickle.PicklingError("it is not plain")


class Reader(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> "NoReturn":
        raise pickle.UnpicklingError("it is not plain")


def pack(items: "list[Any]") -> str:
    """Returns a word for all the items, or nothing if they are not plain."""
    buffer = io.BytesIO()
    try:
        Writer(buffer, 4).dump(items)
    except pickle.PicklingError:
        return ""
    return "p" + zlib.compress(buffer.getbuffer(), 1).hex()


def unpack(detail: str) -> "list[Any]":
    return list(Reader(io.BytesIO(zlib.decompress(bytes.fromhex(detail)))).load())
