"""The checker's process. It alone reads the task, runs the checks and gives the verdict.

Its stdout is a line that says that the checks are running, and then the task's marker and one of the outcomes.
"""

import builtins
import posix
import sys

from . import confine
from .link import Lost

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType
    from typing import Any

    from .link import Link

PASSED, FAILED, TIMED_OUT, BROKEN = "passed", "failed", "timed-out", "broken"
SIGKILL, SIGXCPU, SIGPROF = 9, 24, 27
BUILTINS = set(vars(builtins))


class Broken(BaseException):
    """The checks cannot grade any answer."""


def names_in(code: "CodeType") -> "set[str]":
    inner = [names_in(constant) for constant in code.co_consts if isinstance(constant, type(code))]
    return set(code.co_names).union(*inner)


def defined(source: str, keywords: "tuple[str, ...]" = ("def ", "class ")) -> "set[str]":
    lines = [line.replace(":", "(") for line in source.splitlines() if line.startswith(keywords)]
    return {line.partition(" ")[2].partition("(")[0].strip() for line in lines}


def find_targets(task: "dict[str, str]", used: "set[str]") -> "list[str]":
    """Returns the names that the answer is to supply. It has no say in any other, such as abs or math."""
    assigned = {line.partition("=")[0].rstrip() for line in task["solution"].splitlines() if "=" in line}
    targets = (used & (defined(task["solution"]) | assigned)) - defined(task["stub"] + "\n" + task["setup"])
    if task["entry"]:
        targets.add(compile(task["entry"], "entry_point", "eval").co_names[0])
    return sorted(targets or used - BUILTINS or used)


def run_imports(lines: "list[str]", names: "dict[str, Any]") -> "set[str | None]":
    """Runs the lines that are whole import statements, and returns the modules that are missing."""
    missing = set()
    for line in lines:
        if line.lstrip().startswith(("import ", "from ")):
            try:
                exec(line.strip(), names)  # noqa: S102 - it is the data set's
            except ImportError as error:
                missing.add(error.name)
            except SyntaxError:
                pass
    return missing


class Checks:
    """A task's checks, made ready before any of the answer has run."""

    def __init__(self, link: "Link", task: "dict[str, str]") -> None:
        self.link, self.task = link, task
        link.names = vars(sys.modules.setdefault("checks", type(sys)("checks")))
        link.shared = dict.fromkeys(defined(task["stub"] + "\n" + task["setup"], ("class ",)))
        self.source = task["setup"] + task["checks"]
        if task["form"]:
            from . import plus

            self.source = task["setup"] + plus.prepare(link, task)
        self.code = compile(self.source, "checks", "exec", optimize=0)
        used = names_in(self.code)
        self.targets = find_targets(task, used)
        self.missing = run_imports(self.source.splitlines(), {})
        self.provide(used - BUILTINS - set(self.targets))

    def provide(self, wanted: "set[str]") -> None:
        """Defines what the checks take for granted: the reference's imports, and the prompt's own code."""
        lines = [line for line in self.task["solution"].splitlines() if line.startswith(("import ", "from "))]
        lines = [line for line in lines if {"*", *wanted} & set(line.replace(",", " ").replace(".", " ").split())]
        run_imports(lines, self.link.names)
        for ending in ("", " pass"):  # a stub may end at a colon
            try:
                stub = compile(self.task["stub"].rstrip() + ending, "prompt", "exec", optimize=0)
            except SyntaxError:
                continue
            if self.link.shared or wanted & set(stub.co_names) or "import *" in self.task["stub"]:
                exec(stub, self.link.names)  # noqa: S102 - it is the data set's
            return

    def run(self) -> None:
        for name in self.targets:
            self.link.shared.pop(name, None)
            self.link.names.pop(name, None)
        order: dict[str, Any] = {name: self.task[name] for name in ("stub", "answer", "setup")}
        order.update(targets=self.targets, shared=list(self.link.shared))
        order.update(seconds=int(self.task["seconds"]), megabytes=int(self.task["megabytes"]))
        supplied = self.link.ask("__call__", (self.link.borrow(0), order), {})
        for name in self.targets:
            if name in supplied or name in BUILTINS:  # Python's own sum is not the answer's
                self.link.names[name] = supplied.get(name)
        self.link.call_seconds = float(self.task["call_seconds"])
        exec(self.code, self.link.names)  # noqa: S102 - running them is the job
        if self.link.lost:
            raise Lost


def outcome(checks: Checks, child: int) -> "tuple[str, str]":
    """Runs the checks, ends the answer's process, and returns the outcome and an account of it."""
    failure = None
    try:
        checks.run()
    except BaseException as raised:  # noqa: BLE001 - whatever it is, the checks did not end
        failure = raised
    posix.kill(child, SIGKILL)
    _, status, usage = posix.wait4(child, 0)
    if failure is None:
        return PASSED, f"Passed every check, in {checks.link.calls} calls of {', '.join(checks.targets)}."

    from .failure import explain, is_remote

    account = explain(checks.link, checks.source, failure)
    lacks_module = isinstance(failure, ImportError) and failure.name in checks.missing and not is_remote(failure)
    if isinstance(failure, Broken) or lacks_module:
        return BROKEN, account
    spent = usage.ru_utime + usage.ru_stime
    if checks.link.lost and (status & 127 in (SIGXCPU, SIGPROF) or spent >= int(checks.task["seconds"])):
        return TIMED_OUT, account + "\nIt had used up its processor time."
    if checks.link.lost and status != SIGKILL:
        return FAILED, account + (f"\nSignal {status & 127}." if status & 127 else f"\nExit status {status >> 8}.")
    return FAILED, account


def main(link: "Link", child: int, read_task: "Callable[[], dict[str, str]]") -> None:
    confine.hide()
    task = read_task()
    verdicts = posix.dup(1)
    posix.dup2(2, 1)
    confine.limit(int(task["megabytes"]))
    getattr(sys, "set_int_max_str_digits", int)(0)
    checks = Checks(link, task)
    if link.serve() != "ready":
        raise Broken("the answer's process did not start")
    posix.write(verdicts, b"running 1 test\n")
    word, account = outcome(checks, child)
    sys.stdout.flush()
    posix.write(2, f"\n{account}\n".encode("utf-8", "replace"))
    posix.write(verdicts, f"{task['marker']} {word} ".encode())
    posix._exit(0)
