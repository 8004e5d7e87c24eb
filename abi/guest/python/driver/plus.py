"""The extra tests of HumanEval+ and MBPP+ (Liu et al. 2023), by the rules of EvalPlus."""

import math
import sys
import time

from .checker import Broken

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .link import Link

RELATIVE_TOLERANCE, FLOAT_TOLERANCE = 1e-7, 1e-6
# A call may take this many times as long as the reference solution does.
TIME_FACTOR = 4

# The tasks of MBPP+ whose result may be in any order, and those whose result is a match or None.
UNORDERED = (2, 7, 111, 140, 232, 249, 579, 769)
MATCH_OR_NONE = (737, 787, 794)

# What a row with inputs is checked by.
CHECKS = """\
for arguments, wanted, is_right in __cases():
    got = {entry}(*arguments)
    assert is_right(got, wanted)
"""

# Mistakes in the published `test` fields, each with its mend. The first fails every answer to HumanEval/32,
# and the second passes every answer to the tasks of MATCH_OR_NONE.
MENDS = {
    "assert _poly(*candidate(*inp), inp) <=": "assert abs(_poly(inp[0], candidate(list(inp[0])))) <=",
    "exact_match = exp == (out is not None)\n": "exact_match = exp == (out is not None)\n    assert exact_match\n",
}


def is_close(got: "Any", wanted: "Any", atol: float, rtol: float = RELATIVE_TOLERANCE) -> bool:
    """Is numpy's allclose, except that shapes must agree: to numpy, an empty list is close to any number."""
    if isinstance(got, (list, tuple)) and isinstance(wanted, (list, tuple)):
        return len(got) == len(wanted) and all(is_close(a, b, atol, rtol) for a, b in zip(got, wanted))
    if not isinstance(got, (int, float, complex)) or not isinstance(wanted, (int, float, complex)):
        return False
    return got == wanted or abs(got - wanted) <= atol + rtol * abs(wanted) < math.inf


class Numpy:
    """All of numpy that the published tests use, so that the sandbox need not have it."""

    ndarray = ()
    allclose = staticmethod(is_close)


def tuples(items: "Any") -> "list[Any]":
    return [tuple(item) for item in items]


def deep_tuple(value: "Any") -> "Any":
    return tuple(map(deep_tuple, value)) if isinstance(value, list) else value


def same(value: "Any") -> "Any":
    return value


# JSON has no tuples, sets or complex numbers. Each entry has tasks of MBPP+, and what restores each of their
# arguments. The last function serves for the remaining arguments.
SHAPES: "list[tuple[tuple[int, ...], tuple[Any, ...]]]" = [
    ((2, 116, 132, 143, 222, 261, 273, 394, 399, 421, 424, 429, 470, 560, 579, 596, 616, 630), (tuple,)),
    ((726, 740, 744, 809), (tuple,)),
    ((63, 64, 70, 94, 120, 237, 272, 299, 400, 409, 417, 438, 473, 614, 780), (tuples,)),
    ((75, 413, 444, 753), (tuples, same)),
    ((106, 750), (same, tuple)),
    ((250, 307, 405, 446, 617, 720, 763, 808), (tuple, same)),
    ((259, 401, 445), (lambda rows: tuple(tuples(rows)),)),
    ((580, 615, 791), (deep_tuple,)),
    ((115,), (lambda items: [set(item) if item and isinstance(item, list) else {} for item in items],)),
    ((124,), (float, complex)),
    ((252,), (complex,)),
    ((404,), (lambda number: float(number) if isinstance(number, str) else number,)),  # Infinity is read as text
    ((278,), (lambda items: tuple(tuple(item) if isinstance(item, list) else item for item in items),)),
    ((722,), (lambda entries: {key: tuple(value) for key, value in entries.items()}, same)),
]


def restore(number: int, arguments: "list[Any]") -> "list[Any]":
    shape = next((shape for numbers, shape in SHAPES if number in numbers), (same,))
    return [shape[min(at, len(shape) - 1)](argument) for at, argument in enumerate(arguments)]


def digit_distance(a: int, b: int) -> int:
    """Reads Mbpp/558 with the shorter number padded."""
    width = max(len(str(a)), len(str(b)))
    return sum(abs(int(x) - int(y)) for x, y in zip(str(a).zfill(width), str(b).zfill(width)))


def pyramid_area(edge: float, height: float) -> int:
    """Reads Mbpp/581 with the height as upright, and not along a face."""
    return round(edge**2 + 2 * edge * math.sqrt((edge / 2) ** 2 + height**2))


class Suite:
    """One list of inputs. The reference solution gives the wanted results."""

    def __init__(self, task: "dict[str, str]", field: str) -> None:
        load = __import__("json").loads
        family, _, number = task["id"].partition("/")
        self.number = int(number) if family == "Mbpp" and number.isdigit() else 0
        self.finds_root = task["id"] == "HumanEval/32"
        self.atol = float(task["atol"] or 0)
        # The reference, the answer and the judging each get a copy, since any may be changed.
        copies = [[restore(self.number, case) for case in load(task[field] or "[]")] for _ in range(3)]
        self.inputs = list(zip(*copies))
        self.arguments: Any = None

    def is_right(self, got: "Any", wanted: "Any") -> bool:
        if self.finds_root:
            value = sum(factor * math.pow(got, power) for power, factor in enumerate(self.arguments[0]))
            return bool(abs(value) <= self.atol)
        if self.number in MATCH_OR_NONE:
            return (got if isinstance(got, bool) else got is not None) == (wanted is not None)
        floats = wanted if isinstance(wanted, (list, tuple)) and wanted else [wanted]
        if not self.atol and all(isinstance(item, float) for item in floats):
            self.atol = FLOAT_TOLERANCE  # and so it stays for the inputs that follow
        if got == wanted or (self.number in UNORDERED and set(got) == set(wanted)):
            return True
        if self.number == 558 and got == digit_distance(*self.arguments):
            return True
        if self.number == 581 and abs(got - pyramid_area(*self.arguments)) <= self.atol:
            return True
        return bool(self.atol) and type(got) is type(wanted) and is_close(got, wanted, self.atol)


def prepare(link: "Link", task: "dict[str, str]") -> str:
    """Returns the source of a row's checks, and defines what that needs."""
    if task["form"] == "test":
        source = task["checks"]
        for mistake, mend in MENDS.items():
            source = source.replace(mistake, mend)
        uses = {use.partition("(")[0].partition(")")[0].split()[0].rstrip(":") for use in source.split(" np.")[1:]}
        if uses <= {"ndarray", "float32", "float64", "allclose"}:
            link.names["np"] = Numpy
            source = source.replace("import numpy as np\n", "\n")
        return source

    suites = [Suite(task, "base_input"), Suite(task, "plus_input")]
    if not any(suite.inputs for suite in suites):
        raise Broken("the task has no inputs")
    names = vars(sys.modules.setdefault("reference", type(sys)("reference")))
    exec(compile(task["stub"] + task["solution"], "reference", "exec"), names)  # noqa: S102 - it is the data set's
    reference = names[task["entry"]]

    def cases() -> "Any":
        for suite in suites:
            for for_reference, for_answer, arguments in suite.inputs:
                suite.arguments = arguments
                start = time.process_time()
                try:
                    wanted = reference(*for_reference)
                except Exception as error:
                    raise Broken(f"the reference solution raised {error!r} for {arguments!r:.200}") from error
                link.call_seconds = max(float(task["call_seconds"]), TIME_FACTOR * (time.process_time() - start))
                yield for_answer, wanted, suite.is_right

    link.names["__cases"] = cases
    return CHECKS.format(entry=task["entry"])
