"""The answer's process. It holds the prompt's code and the answer, and does as the checker asks."""

import _ast
import posix
import sys

from . import confine

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .link import Link

DEFINITIONS = (_ast.FunctionDef, _ast.AsyncFunctionDef, _ast.ClassDef)
IMPORTS = (_ast.Import, _ast.ImportFrom)


def log(text: str) -> None:
    posix.write(2, text.encode("utf-8", "replace") + b"\n")


def parse(source: str) -> "Any":
    return compile(source, "answer", "exec", _ast.PyCF_ONLY_AST)


def build(tree: "Any") -> "Any":
    return compile(tree, "answer", "exec", optimize=0)


def as_given(stub: str, answer: str) -> "Any":
    """Returns the code of an answer that goes on from the stub and only defines things, or None."""
    if answer.startswith((" ", "\t")) and answer.lstrip().startswith("def "):
        return None  # perhaps the whole function, indented
    try:
        tree = parse(stub + answer)
        return build(tree) if all(isinstance(node, DEFINITIONS + IMPORTS) for node in tree.body) else None
    except (SyntaxError, ValueError):
        return None


def run_answer(names: "dict[str, Any]", stub: str, answer: str, targets: "list[str]") -> None:
    code = as_given(stub, answer)
    if code:
        names["__source__"] = stub + answer
        log(f"Read this code:\n{answer}\n")
        try:
            exec(code, names)  # noqa: S102 - running it is the job
            return
        except Exception:  # noqa: BLE001, S110 - run again below, where the failure is logged
            pass
    from . import program

    program.run(names, stub, answer, targets)


def main(link: "Link") -> None:
    def load(task: "dict[str, Any]") -> "dict[str, Any]":
        confine.limit(task["megabytes"], task["seconds"])
        link.shared = dict.fromkeys(task["shared"])
        answer = task["answer"].lstrip("\ufeff").replace("\r\n", "\n")
        run_answer(link.names, task["stub"], answer, task["targets"])
        if task["setup"]:
            setup = parse(task["setup"])
            setup.body = [node for node in setup.body if isinstance(node, DEFINITIONS + IMPORTS)]
            exec(build(setup), link.names)  # noqa: S102 - the answer may rely on these
        return {name: link.names[name] for name in task["targets"] if name in link.names}

    try:
        posix.dup2(posix.open("/dev/null", posix.O_RDONLY), 0)
        posix.dup2(2, 1)
        confine.enclose()
        module = sys.modules["answer"] = type(sys)("answer")
        link.names = vars(module)
        link.lend(load)
        link.send("ready")
        link.serve()
    except EOFError:
        pass  # the checker has gone
    except BaseException:  # noqa: BLE001 - it is shown, and the checker sees this process end
        sys.__excepthook__(*sys.exc_info())
    finally:
        posix._exit(0)  # without waiting for threads that the answer left
