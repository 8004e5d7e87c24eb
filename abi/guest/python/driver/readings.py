"""Finds the code in a reply that does not simply go on from the stub."""

from .candidate import DEFINITIONS, build, log, parse

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

CODE_STARTS = ("def ", "async def ", "class ", "import ", "from ", "@")
CONTINUATIONS = (" ", "\t", "#", ")", "]", "}", "else:", "elif ", "except", "finally:")
# How many unindented lines one statement may have, within its brackets or strings.
MAX_FLUSH_LINES = 200


def in_string(text: str) -> bool:
    return text.count('"""') % 2 == 1 or text.count("'''") % 2 == 1


def split_fences(reply: str) -> "tuple[list[str], list[str]]":
    """Returns the fenced blocks, of which any may be left open, and the texts around them."""
    blocks: list[str] = []
    outside: list[str] = []
    text, fence, margin = "", "", ""
    lines = reply.split("\n")
    last_quotes = max((at for at, line in enumerate(lines) if '"""' in line or "'''" in line), default=-1)
    for at, line in enumerate(lines):
        if fence and line.startswith(margin.rstrip()):
            line = line[len(margin) :] if line.startswith(margin) else line[len(margin.rstrip()) :]
        before, marks, after = find_fence(line, fence)
        if not marks or (fence and at < last_quotes and in_string(text + before)):
            text += line + "\n"
            continue
        (blocks if fence else outside).append(text + before + "\n")
        text = ""
        if fence and not after.strip().isalnum():  # with a language, it opens the next block
            fence = ""
            continue
        fence, margin = marks, before if not before.strip(" \t>") else ""
        for code in (after.strip(), after.strip().partition(" ")[2]):
            if code.startswith(CODE_STARTS):  # on the fence's own line
                text = code.rstrip("`") + "\n"
        if after.rstrip().endswith(marks):
            blocks.append(text)
            text, fence = "", ""
    (blocks if fence else outside).append(text)
    return blocks, outside


def find_fence(line: str, open_fence: str) -> "tuple[str, str, str]":
    """Splits a line around its fence, which may be glued to the end of prose or code."""
    mark = open_fence[:1] or ("~" if line.lstrip().startswith("~~~") else "`")
    before, found, rest = line.partition(open_fence or mark * 3)
    after = rest.lstrip(mark)
    glued = before.strip(" \t>") and (mark == "~" or after.strip() not in ("", "python", "py", "python3", "Python"))
    if not found or glued:
        return line, "", ""
    return before, found + rest[: len(rest) - len(after)], after


def dedent(text: str) -> str:
    lines = text.split("\n")
    first = next((line for line in lines if line.strip()), "")
    margin = first[: len(first) - len(first.lstrip())]
    return "\n".join(line[len(margin) :] if line.startswith(margin) else line for line in lines)


def mistake(source: str) -> "Exception | None":
    try:
        build(source)
    except (SyntaxError, ValueError) as error:
        return error
    return None


def is_open(text: str) -> bool:
    """Reports whether a statement may go on at the left margin."""
    depth = sum(map(text.count, "([{")) - sum(map(text.count, ")]}"))
    last_line = text.rstrip().rpartition("\n")[2]
    return depth > 0 or in_string(text) or last_line.startswith("@") or last_line.endswith("\\")


def salvage(text: str) -> str:
    """Returns the statements in a text that are whole, without the prose or broken code between them."""
    if not mistake(text):
        return text + "\n"
    pieces = [""]
    for line in text.split("\n"):
        if line.strip() and not line.startswith(CONTINUATIONS):
            pieces.append("")
        pieces[-1] += line + "\n"
    kept, start = "", 0
    while start < len(pieces):
        end, whole = start + 1, pieces[start]
        while is_open(whole) and end < min(len(pieces), start + MAX_FLUSH_LINES) and mistake(whole):
            end, whole = end + 1, whole + pieces[end]
        if not mistake(whole):
            kept, start = kept + whole, end
            continue
        first_line, _, rest = pieces[start].partition("\n")
        if first_line.startswith(CODE_STARTS):
            log(f"Left out {first_line[:100]!r}: {mistake(pieces[start])}")
        elif rest.lstrip().startswith(CODE_STARTS):  # indented under prose
            kept += salvage(dedent(rest))
        start += 1
    return kept


def walk(node: "Any") -> "Iterator[Any]":
    pending = [node]
    while pending:
        node = pending.pop()
        yield node
        for field in node._fields:
            value = getattr(node, field, None)
            pending += [item for item in (value if type(value) is list else [value]) if hasattr(item, "_fields")]


def gives_result(node: "Any") -> bool:
    return any(type(inner).__name__ in ("Return", "Yield", "YieldFrom") for inner in walk(node))


def supplies(code: str, targets: "list[str]") -> bool:
    """Reports whether code defines a target, and not merely as an outline."""
    return any(
        isinstance(node, DEFINITIONS) and node.name in targets and gives_result(node) for node in parse(code).body
    )


def as_body(stub: str, text: str) -> str:
    """Returns the stub with a text as the rest of its last function, or nothing if it cannot be that."""
    first_line = stub.count("\n")
    indented = "".join(f"    {line}\n" for line in text.split("\n"))
    # A body may have lost the indent of its first line, or of all.
    readings = [f"{stub}{text}\n", f"{stub}    {text.lstrip()}\n", stub + indented, stub + "\n" + indented]
    whole = [reading for reading in readings if not mistake(reading)]
    for reading in whole or map(salvage, readings[:2]):
        functions = [node for node in parse(reading).body if isinstance(node, DEFINITIONS)]
        last = [node for node in functions if node.lineno <= first_line + 1][-1:]
        if last and any(node.lineno > first_line and gives_result(node) for node in last[0].body):
            return reading
    return ""


def read(stub: str, reply: str, targets: "list[str]") -> "tuple[str, str]":
    """Returns the stub, as far as it is to be run by itself, and the code that follows it."""
    if not mistake(stub + reply) and not reply.lstrip().startswith("def "):
        return stub, reply
    blocks, outside = split_fences(reply)
    head = next((stub.rstrip() + end + "\n" for end in ("", " pass") if not mistake(stub.rstrip() + end)), "")
    fenced = "".join(salvage(dedent(block)) for block in blocks)
    if supplies(fenced, targets):
        return head, fenced
    loose = "".join(salvage(dedent(text)) for text in outside)
    if supplies(loose, targets):
        return head, loose + fenced
    for text in [*reversed(blocks), outside[0]] if stub.strip() else []:
        program = as_body(stub, text)
        if program:
            others = [salvage(block) for block in blocks if block is not text]
            return "", program + "".join(others)
    if not blocks and not mistake(stub + reply):
        return stub, reply
    return head, fenced or loose
