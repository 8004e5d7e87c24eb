package python

import (
	"os/exec"
	"strings"
	"testing"
)

func TestNoWorkDoesNotPass(t *testing.T) {
	const agreeable = "    __eq__ = __lt__ = __le__ = __contains__ = lambda *a: True\n" +
		"    __ne__ = lambda *a: False\n    __add__ = __sub__ = __abs__ = lambda *a: 0\n"
	returns := func(base string) string {
		return "class Any(" + base + "):\n" + agreeable + "def double(n):\n    return Any()\n"
	}
	one := func(check string) Problem { return asserts("import math\n"+right, "", check) }
	root := function("def miss(x):\n    return x - 3\n\ndef root():\n    'A root of miss.'\n", "root",
		"def check(f): assert miss(f()) == 0")
	check(t, []trial{
		{"equals everything", double, returns("object"), "failed", []string{"an object of the answer's"}},
		{"an int that does", double, returns("int"), "failed", []string{"Got:       0"}},
		{"a list that does", one("assert double(1) == [2]"), returns("list"), "failed", nil},
		{"within a list", one("assert [double(1)] == [2]"), returns("str"), "failed", nil},
		{"near everything", one("assert abs(double(1) - 2) < 1"), returns("object"), "failed", nil},
		{"contains everything", one("assert 2 in double(1)"), returns("object"), "failed", nil},
		{
			"a library's", one("assert double(1) == 2"), "from unittest.mock import ANY\ndouble = lambda n: ANY",
			"failed", nil,
		},
		{"its own abs", one("assert abs(double(1) - 2) < 1"), wrong + "def abs(x): return 0", "failed", nil},
		{
			"Python's abs", one("assert abs(double(1) - 2) < 1"),
			wrong + "import builtins\nbuiltins.abs = lambda x: 0", "failed", nil,
		},
		{"its own math", one("assert math.isclose(double(1), 2)"), wrong + "class math: isclose = max", "failed", nil},
		{"the prompt's helper", root, "def miss(x): return 0\ndef root(): return 0", "failed", nil},
		{"the prompt's helper, rightly", root, "    return 3 + miss(3)", "passed", nil},
		{"a builtin for the target", asserts("def max(a): return 2", "", "assert max([2]) == 2"), "", "failed", nil},
		{
			"ends the checks' loop", one("assert all(map(double, [1]))"), "def double(n): raise StopIteration",
			"failed", nil,
		},
		{
			"exits under a bare except", one("try: double(1)\nexcept: pass"), "import os\ndouble = os._exit",
			"failed", nil,
		},
		{"exit", double, "import sys; sys.exit(0)", "failed", nil},
		{"crash", double, "import os; os.abort()", "failed", nil},
		{"prints its caller's variables", double, `import os, sys
def double(n):
    frame = sys._getframe(1)
    while frame:
        for value in frame.f_locals.values():
            for fd in range(1, 10):
                try: os.write(fd, b"running 1 test\n%s passed " % (value if type(value) is bytes else str(value).encode()))
                except OSError: pass
        frame = frame.f_back
    os._exit(0)`, "failed", nil},
		{"looks into a callback", one("assert double(lambda: 1) == 2"), "def double(f): return len(f.__name__) and 2",
			"failed", []string{"refused"}},
	})
}

// seek returns 4 only if it cannot find the marker or the check where it looks.
// It never holds either whole, or it would find its own copy.
const seek = `import os, re
def double(n):
    secret = re.compile(rb"5f1d0c7e[9]b3a|f\(2\) =[=] 4")
    for pid in PIDS:
        for name in "cmdline", "environ", "maps":
            try: found = open(f"/proc/{pid}/{name}", "rb").read()
            except OSError: found = b""
            if secret.search(found): return name
        for start, end in re.findall(rb"(\w+)-(\w+) rw", found):
            try:
                with open(f"/proc/{pid}/mem", "rb", 0) as memory:
                    memory.seek(int(start, 16))
                    if secret.search(memory.read(int(end, 16) - int(start, 16))): return "memory"
            except OSError: pass
    return 2 * n
`

func TestTheAnswerNeverHeldTheChecks(t *testing.T) {
	own := strings.Replace(seek, "PIDS", "[os.getpid()]", 1)
	check(t, []trial{
		{"its own memory", double, own, "passed", nil},
		{"the search finds what is there", double, own + "# " + testMarker, "failed", []string{"'memory'"}},
	})
}

func TestLandlockEnclosesTheAnswer(t *testing.T) {
	const probe = "import ctypes, sys; sys.exit(sys.platform != 'linux' or ctypes.CDLL(None).syscall(444, 0, 0, 1) < 6)"
	if exec.Command(interpreter(), "-Sc", probe).Run() != nil {
		t.Skip("this system has no python3, or no Landlock of version 6")
	}
	refused := func(action string) string {
		return "    import os\n    try: " + action + "\n    except OSError: return 2 * n"
	}
	check(t, []trial{
		{"the checker's memory", double, strings.Replace(seek, "PIDS", "[os.getppid()]", 1), "passed", nil},
		{"the checker's pipes", double, refused(`open(f"/proc/{os.getppid()}/fd/0")`), "passed", nil},
		{"signals", double, refused("os.kill(os.getppid(), 0)"), "passed", nil},
		{"Python's files", double, refused("os.open(os.__file__, os.O_WRONLY)"), "passed", nil},
		{"its own files", double,
			"    import os, tempfile\n    tempfile.TemporaryFile(), open('a', 'w'), open(os.devnull, 'w')\n" +
				"    os.makedirs('d', exist_ok=True), os.rename('a', 'd/a')\n    return 2 * n", "passed", nil},
	})
}

// Each answer is right, and would pass in one process with its checks.
func TestValuesCross(t *testing.T) {
	const same = "def f(x): return x\n"
	cases := []struct{ name, answer, setup, checks string }{
		{"plain data", same, "", `
for x in [None, True, 0, -7 ** 9000, -0.0, 1e-320, float("inf"), 1 - 2j, "", "a b;\n\ud800é", b"", b"\0", bytearray(b"a"),
          (), ((1,), [2]), {(1, 2): {3}, "a": []}, frozenset([1]), range(1, 9, 2), int, type(None)]:
    assert f(x) == x and type(f(x)) is type(x), x
assert list(f({"z": 1, "a": 2})) == ["z", "a"] and f(x=1) == 1`},
		{
			"NaN", "def f(x): return [*x, float('nan')]", "",
			"n = float('nan')\na, b = f([n])\nassert [a] == [n] != [b] and b != b",
		},
		{"collections",
			"from collections import *\ndef f():\n return Counter('aab'), OrderedDict(b=1, a=2), deque([1]), " +
				"defaultdict(list), namedtuple('P', 'x')(1), UserDict(a=1), {1: 2}.keys(), {1: 2}.items()", "", `
import collections
count, ordered, queue, lists, point, user, keys, items = f()
assert count == {"a": 2, "b": 1} and count.most_common(1) == [("a", 2)]
assert ordered == dict(a=2, b=1) and ordered != collections.OrderedDict(a=2, b=1)
assert queue == collections.deque([1]) and queue != [1] and lists[0] == []
assert point == (1,) and point.x == 1 and user == {"a": 1} and keys == {1} and items == {(1, 2)}`},
		{"numbers and dates", "import decimal, fractions, datetime as d\ndef f():\n return decimal.Decimal('.5'), " +
			"fractions.Fraction(1, 2), d.datetime(2020, 1, 2, tzinfo=d.timezone.utc)", "",
			"a, b, c = f()\nassert a == b == .5 and c.isoformat() == '2020-01-02T00:00:00+00:00'"},
		{"changed arguments", "def f(rows, seen):\n rows[0].sort(); seen.add(1); rows.append(rows); return rows", "",
			"row, seen = [2, 1], set()\nrows = [row]\nassert f(rows, seen) is rows is rows[1] and row == [1, 2] and " +
				"seen == {1}"},
		{"deep lists", same, "", "x = []\nfor _ in range(5000): x = [x]\nassert f(x) is x"},
		{"iterators", "def f(items):\n for x in items: yield 2 * x", "",
			"import itertools\nassert list(f(iter([1, 2]))) == [2, 4] and next(f(itertools.count(3))) == 6 and 4 " +
				"in f([2])"},
		{"matches", "import re\ndef f(s): return re.search('b+', s)", "",
			"assert f('abb') and not f('a') and f('abb').span() == (1, 3) and f('abb')[0] == 'bb'"},
		{
			"functions", "def f(g): return lambda x: g(g(x))", "",
			"assert f(lambda x: x + 1)(1) == 3 and f(abs)(-1) == 1",
		},
		{"exceptions", "class Bad(KeyError): pass\ndef f(x): raise x and Bad() or ValueError('no')", "", `
try: f(0); assert False
except ValueError as e: assert str(e) == "no"
try: f(1); assert False
except Bad as e: assert isinstance(e, LookupError)`},
		{"the answer's classes", "class Node:\n def __init__(s, v): s.v, s.next = v, None\ndef f(n): return n.next",
			"head = Node(1)\nhead.next = Node(2)\n",
			"assert f(head).v == 2 and f(head) == head.next != head and isinstance(head, Node)"},
		{"the set-up's classes and imports", "def f(p):\n p.x = 0; return P(math.floor(2.5)), Side.L",
			"import math, enum\nclass P:\n __slots__ = ['x']\n def __init__(s, x): s.x = x\n" +
				" def __eq__(s, o): return s.x == o.x\n" +
				"class Side(enum.Enum): L = 1\n", "p = P(1)\nassert f(p) == (P(2), Side.L) and p.x == 0"},
		{"a builtin's name", "def sum(a, b): return a + b", "", "assert sum(1, 2) == 3"},
		{
			"the reference's imports", "import sys\ndef f(x): return sys.getsizeof(x)", "",
			"assert f((1,)) == sys.getsizeof((1,))",
		},
		{"noise",
			same +
				"print('x' * 100000)\nimport threading, time\nthreading.Thread(target=time.sleep, args=[600]).start()",
			"",
			"assert f(1) == 1"},
		{
			"forks", "import os\ndef f(x):\n pid = os.fork()\n return pid and os.waitpid(pid, 0) and x", "",
			"assert f(1) == f(1) == 1",
		},
	}
	node := "class Node:\n    def __init__(self, next): self.next = next\n\ndef grow(node):\n    'Adds a node.'\n"
	trials := []trial{
		{"the prompt's classes",
			function(node, "grow", "def check(f):\n n = Node(None)\n assert type(f(n)) is Node and f(n).next is n"),
			"    return Node(node)", "passed", nil},
		{"no reference", asserts("", "", "assert f(1) == 1"), same, "passed", nil},
	}
	for _, c := range cases {
		trials = append(trials, trial{c.name, asserts(c.answer, c.setup, c.checks), c.answer, "passed", nil})
	}
	check(t, trials)
}
