"""How values cross that are not just numbers, strings, tuples, lists, dicts and sets.

An instance of a subclass crosses as the standard type that it derives from, and leaves its methods behind.
"""

import builtins
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .link import Link
    from .wire import Exchange

DATA_TYPES = (bool, int, float, complex, str, bytes, bytearray, tuple, list, dict, set, frozenset, range, type(None))
TYPES_BY_NAME: "dict[str, Any]" = {kind.__name__: kind for kind in DATA_TYPES}
# Immutable types that are made again from the arguments that their __reduce__ gives.
REDUCED = (
    "builtins.range",
    "decimal.Decimal",
    "fractions.Fraction",
    "datetime.datetime",
    "datetime.date",
    "datetime.time",
    "datetime.timedelta",
    "datetime.timezone",
)
COLLECTIONS = ("Counter", "OrderedDict", "deque")
SCALARS: "dict[type, Any]" = {int: int.__int__, float: float.__float__, str: str.__str__}


def loaded(name: str) -> "Any":
    """Returns a class for isinstance. Nothing is an instance of one whose module has not been imported."""
    module, _, attribute = name.rpartition(".")
    return getattr(sys.modules.get(module), attribute, ())


def is_shared(link: "Link", kind: type) -> bool:
    """Reports whether both sides know a class. The checker shares its own by sending an instance."""
    if link.guarded and kind.__module__ == link.names["__name__"]:
        link.shared[kind.__name__] = kind
        return True
    return not link.guarded and kind.__name__ in link.shared


def shared_class(link: "Link", name: str) -> "Any":
    if not link.guarded and name not in link.shared:
        link.shared[name] = link.names.get(name) or type(name, (), {})
    return link.shared[name] or link.names[name]


def mutable_kind(link: "Link", value: "Any") -> str:
    """Returns what to call a value whose identity matters, or nothing."""
    if isinstance(value, loaded("collections.defaultdict")):
        factory = getattr(value.default_factory, "__name__", "")
        return "defaultdict:" + (factory if factory in TYPES_BY_NAME else "")
    for name in COLLECTIONS:
        if isinstance(value, loaded("collections." + name)):
            return name
    for kind in (list, dict, set, bytearray):
        if isinstance(value, kind):
            return kind.__name__
    if type(value) is float:
        return "nan"
    if not isinstance(value, (loaded("enum.Enum"), BaseException, *DATA_TYPES)) and is_shared(link, type(value)):
        return "instance:" + type(value).__name__
    return ""


def recipe(link: "Link", value: "Any") -> "tuple[str, Any] | None":
    """Returns the arguments for make, if it can make the value. They are immutable, and so arrive whole."""
    for name in REDUCED:
        if isinstance(value, loaded(name)):
            return name, value.__reduce__()[1]
    if isinstance(value, loaded("enum.Enum")) and is_shared(link, type(value)):
        return "member", (type(value).__name__, value.value)
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return "namedtuple", (type(value).__name__, tuple(value._fields), tuple(value))
    if isinstance(value, frozenset):
        return "frozenset", (tuple(value),)
    if isinstance(value, bytes):
        return "bytes", (value.hex(),)
    if isinstance(value, complex):
        return "complex", (repr(complex(value)),)
    if isinstance(value, (type({}.keys()), type({}.items()))):
        return "keys" if isinstance(value, type({}.keys())) else "items", tuple(value)
    if isinstance(value, type) and value in DATA_TYPES:
        return "type", (value.__name__,)
    if isinstance(value, type) and issubclass(value, Exception) and not link.guarded:
        return "error", tuple(kind.__name__ for kind in value.__mro__)
    return None


def plain(value: "Any") -> "Any":
    """Returns the built-in value that another stands for, or the same."""
    for kind, convert in SCALARS.items():
        if isinstance(value, kind):
            return convert(value)
    if isinstance(value, tuple):
        return tuple(value)
    if isinstance(value, loaded("numpy.generic")):
        item = value.item()
        return item if type(item) in DATA_TYPES else value
    if isinstance(value, loaded("collections.UserList")):
        return list(value)
    if isinstance(value, loaded("collections.UserString")):
        return str(value)
    if isinstance(value, (loaded("_collections_abc.Mapping"), type(type.__dict__))):
        return dict(value)
    return value


def words(exchange: "Exchange", value: "Any") -> "list[str]":
    link = exchange.link
    kind = mutable_kind(link, value)
    if kind:
        return [exchange.mention(value, kind)]
    made = recipe(link, value)
    if made:
        return [*exchange.words([made[1]]), "x" + made[0]]
    simpler = plain(value)
    if simpler is not value:
        return exchange.words([simpler])
    if link.guarded and isinstance(value, loaded("numpy.ndarray")):
        return [*exchange.words([(__import__("pickle").dumps(value),)]), "xpickle"]
    return [link.lend(value)]


def make(link: "Link", kind: str, arguments: "Any") -> "Any":
    if kind in REDUCED:
        module, name = kind.split(".")
        return getattr(__import__(module), name)(*arguments)
    if kind == "pickle" and not link.guarded:  # only the answer's side trusts the other
        return __import__("pickle").loads(*arguments)
    makers: dict[str, Any] = {
        "member": lambda name, value: shared_class(link, name)(value),
        "namedtuple": lambda name, fields, items: namedtuple(name, fields)(*items),
        "frozenset": frozenset,
        "bytes": bytes.fromhex,
        "complex": complex,
        "keys": lambda *keys: dict.fromkeys(keys).keys(),
        "items": lambda *items: dict(items).items(),
        "type": TYPES_BY_NAME.__getitem__,
        "error": lambda *lineage: error_class(link, lineage),
    }
    return makers[kind](*arguments)


def namedtuple(name: str, fields: "tuple[str, ...]") -> "Any":
    return __import__("collections").namedtuple(name, fields, rename=True)


def error_class(link: "Link", lineage: "tuple[str, ...]") -> "Any":
    """Returns this side's class for an exception, given the names of the other side's and of its bases."""
    name = lineage[0]
    if name in link.shared:
        found = shared_class(link, name)
    elif hasattr(builtins, name):
        found = getattr(builtins, name)
    else:
        found = link.shared[name] = type(name, (error_class(link, lineage[1:]),), {})
    return found if isinstance(found, type) and issubclass(found, Exception) else RuntimeError


def empty(link: "Link", kind: str) -> "Any":
    kind, _, detail = kind.partition(":")
    if kind == "instance":
        return object.__new__(shared_class(link, detail))
    if kind == "defaultdict":
        return __import__("collections").defaultdict(TYPES_BY_NAME.get(detail))
    if kind in COLLECTIONS:
        return getattr(__import__("collections"), kind)()
    return {"bytearray": bytearray(), "nan": float("nan")}[kind]


def content(mutable: "Any") -> "dict[str, Any]":
    if isinstance(mutable, (bytearray, loaded("collections.deque"))):
        return {"items": tuple(mutable)}
    slots = [name for kind in type(mutable).__mro__ for name in getattr(kind, "__slots__", ())]
    names = [*getattr(mutable, "__dict__", ()), *(name for name in slots if not name.startswith("__"))]
    return {name: getattr(mutable, name) for name in names if hasattr(mutable, name)}


def fill(mutable: "Any", fields: "dict[str, Any]") -> None:
    if isinstance(mutable, (bytearray, loaded("collections.deque"))):
        mutable.clear()
        mutable.extend(fields["items"])
        return
    getattr(mutable, "__dict__", {}).clear()
    for name, value in fields.items():
        if not name.startswith("__"):
            object.__setattr__(mutable, name, value)
