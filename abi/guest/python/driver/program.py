"""Runs the code of a reply, without the examples and outlines that come with it."""

import _ast
import builtins

from .candidate import DEFINITIONS, IMPORTS, build, log, parse
from .readings import gives_result, read, walk

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def uses(statement: "Any") -> "set[str]":
    """Returns the names that a statement reads, other than a function's own variables."""
    nodes = list(walk(statement))
    names = {node.id for node in nodes if isinstance(node, _ast.Name)}
    if not isinstance(statement, _ast.FunctionDef):
        return names
    own = {node.id for node in nodes if isinstance(node, _ast.Name) and isinstance(node.ctx, _ast.Store)}
    own |= {node.arg for node in nodes if isinstance(node, _ast.arg)}
    return (names - own).union(*(node.names for node in nodes if isinstance(node, _ast.Global)))


def changes(statement: "Any") -> "set[str]":
    """Returns the names that a statement binds, or whose items or attributes it sets."""
    if isinstance(statement, DEFINITIONS):
        return {statement.name}
    names = set()
    for node in walk(statement):
        if isinstance(node, DEFINITIONS):
            names.add(node.name)
        elif isinstance(getattr(node, "ctx", None), _ast.Store):
            while isinstance(node, (_ast.Attribute, _ast.Subscript)):
                node = node.value
            names.add(getattr(node, "id", ""))
    return names


def without_outlines(statements: "list[Any]") -> "list[Any]":
    """Leaves out each function that gives no result and would replace one that does."""
    kept, complete = [], set()
    for statement in statements:
        if isinstance(statement, _ast.FunctionDef):
            if gives_result(statement):
                complete.add(statement.name)
            elif statement.name in complete:
                continue
        kept.append(statement)
    return kept


def examples(statements: "list[Any]", targets: "list[str]") -> "list[Any]":
    """Returns the statements that try the targets out: they depend on them, and the targets do not on them."""
    if all(isinstance(statement, DEFINITIONS + IMPORTS) for statement in statements):
        return []
    facts = [(statement, uses(statement), changes(statement)) for statement in statements]
    needed, size = set(targets), 0
    while size < len(needed):
        size = len(needed)
        needed = needed.union(*(used for _, used, changed in facts if changed & needed))
    found, dependent, is_defined = [], set(targets), False
    for statement, used, changed in facts:
        shadowed = (changed & set(vars(builtins))) - set(targets) if is_defined else set()
        is_defined = is_defined or bool(changed & set(targets))
        if isinstance(statement, DEFINITIONS):
            dependent |= changed if used & dependent else set()
        elif (used & dependent or shadowed) and not (changed - shadowed) & needed:
            dependent |= changed - shadowed
            found.append(statement)
    return found


def run(names: "dict[str, Any]", stub: str, reply: str, targets: "list[str]") -> None:
    """Runs each statement by itself. One that fails is logged: the checks will tell whether it mattered."""
    head, code = read(stub, reply, targets)
    log(f"Read this code:\n{code.rstrip()}\n" if code.strip() else "Found no code in the answer.")
    names["__source__"] = head + code
    lines = (head + code).split("\n")
    tree = parse(head + code)
    futures = [node for node in tree.body if isinstance(node, _ast.ImportFrom) and node.module == "__future__"]
    statements = without_outlines([node for node in tree.body if node not in futures])
    skipped = set(examples(statements, targets))
    for statement in statements:
        line = "".join(lines[statement.lineno - 1 : statement.lineno])[:100]
        if statement in skipped:
            log(f"Did not run the example {line!r}")
            continue
        tree.body = [*futures, statement]
        try:
            exec(build(tree), names)  # noqa: S102 - running it is the job
        except BaseException as raised:  # noqa: BLE001 - a script may well call exit
            log(f"Went on after {line!r} raised {raised!r:.300}")
