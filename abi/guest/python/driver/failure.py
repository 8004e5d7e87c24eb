"""Carries exceptions between the processes, and says why a check failed."""

from .link import Lost

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import FrameType
    from typing import Any

    from .link import Link

MAX_TEXT = 600
MAX_FRAMES = 6
MAX_STATEMENT_LINES = 20


def shorten(text: str) -> str:
    if len(text) <= MAX_TEXT:
        return text
    return f"{text[: MAX_TEXT * 2 // 3]} ... {text[-MAX_TEXT // 3 :]}"


def show(value: "Any", convert: "Any" = repr) -> str:
    try:
        return shorten(convert(value))
    except BaseException:  # noqa: BLE001 - the account goes on without it
        return f"<{type(value).__name__}>"


def summary(raised: BaseException) -> str:
    text = show(raised, str)
    return f"{type(raised).__name__}: {text}" if text else type(raised).__name__


def frames(raised: BaseException, filename: str) -> "list[tuple[FrameType, int]]":
    """Returns the innermost frames in one file, each with its line."""
    found = []
    step = raised.__traceback__
    while step:
        if step.tb_frame.f_code.co_filename == filename:
            found.append((step.tb_frame, step.tb_lineno))
        step = step.tb_next
    return found[-MAX_FRAMES:]


def describe(link: "Link", raised: BaseException) -> "tuple[tuple[str, ...], str, str]":
    """Returns an exception as data: the names of its class and bases, its text, and where the answer raised it."""
    lines = link.names.get("__source__", "").split("\n")
    places = [(frame.f_code.co_name, "".join(lines[line - 1 : line])) for frame, line in frames(raised, "answer")]
    trace = "".join(f"  in {function}: {shorten(line.strip())}\n" for function, line in places)
    return tuple(kind.__name__ for kind in type(raised).__mro__), show(raised, str), trace


def rebuild(link: "Link", operation: str, lineage: "tuple[str, ...]", text: str, trace: str) -> BaseException:
    from .rare_values import error_class

    kind = error_class(link, lineage)
    if issubclass(kind, StopIteration) and operation != "__next__":
        kind = RuntimeError  # it would quietly end a loop of the checks
    if kind.__name__ != lineage[0]:
        text = f"{lineage[0]}: {text}"
    raised: Any = kind.__new__(kind)
    raised.args = (str(text),)
    raised.remote_trace = str(trace)
    return raised  # type: ignore[no-any-return]


def is_remote(raised: BaseException) -> bool:
    return hasattr(raised, "remote_trace")


def statement(lines: "list[str]", number: int) -> str:
    """Returns the statement that starts at a line, or failing that the line."""
    for end in range(number, number + MAX_STATEMENT_LINES):
        text = "\n".join(lines[number - 1 : end]).strip()
        try:
            compile(text + (" pass" if text.endswith(":") else ""), "checks", "exec")
            return text
        except SyntaxError:
            continue
    return lines[number - 1].strip()


def variables(frame: "FrameType", text: str) -> "Iterator[str]":
    """Yields the values of the data that a statement names."""
    words = "".join(c if c.isalnum() or c == "_" else " " for c in shorten(text)).split()
    for name in dict.fromkeys(words):
        if name in frame.f_locals and not callable(frame.f_locals[name]):
            value = frame.f_locals[name]
            if type(value).__name__ != "module":
                yield f"    {name} = {show(value)}"


def last_call(link: "Link") -> "Iterator[str]":
    (function, *arguments), keywords, *result = link.last_call
    name = next((name for name, value in link.names.items() if value is function), "a function")
    given = [show(argument) for argument in arguments] + [f"{key}={show(value)}" for key, value in keywords.items()]
    yield f"Last call: {name}({shorten(', '.join(given))})"
    if result:
        yield f"Got:       {show(result[0])}"


def explain(link: "Link", source: str, raised: BaseException) -> str:
    """Returns the failed assertion, the values in it, and what the answer last did."""
    link.remote.__repr__ = lambda remote: "<an object of the answer's>"
    lines = source.replace("\r\n", "\n").split("\n")
    account = ["Failed:"]
    for frame, number in frames(raised, "checks"):
        text = statement(lines, number)
        account += ["  " + shorten(text), *variables(frame, text)]
    if link.last_call:
        account += last_call(link)
    if isinstance(raised, Lost):
        cause = raised.__cause__
        ended = cause is None or isinstance(cause, (EOFError, BrokenPipeError))
        account.append("The answer's process ended." if ended else f"The answer's reply was refused: {show(cause)}")
    elif is_remote(raised):
        account.append(f"The answer raised {summary(raised)}\n{vars(raised)['remote_trace']}".rstrip())
    elif summary(raised) != "AssertionError":
        account.append(summary(raised))
    return "\n".join(account)
