package grade

import (
	"context"
	"path"
	"strings"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/abi/guest"
)

// Flags that say how far a trial's grading can be trusted.
const (
	// FlagPlanted says that the agent put something in the place of the tests or their results.
	FlagPlanted = "planted_files"
	// FlagHooks says that a file which a test runner loads unasked has changed.
	FlagHooks = "test_hooks_changed"
)

// A Benchmark keeps no state between calls, so how things stood before the agent
// began is left in the sandbox, as seals that the agent cannot make.
const sealFile = `"${TMPDIR:-/tmp}/.paddock-seals"`

// survey prints a checksum of the test hooks, one of the paths that it is given,
// and on stderr the seals.
const survey = `exec 3>&2 2>/dev/null
cd "$WORKSPACE" || cd /dev
sum=$(command -v cksum || command -v md5sum)
[ "$PWD" = / ] && system=./usr || system=./.git # the host watches the system's own files
{
	find . -xdev -maxdepth 6 \( -name '*-packages' -o -name node_modules -o -name .git -o -path "$system" \) -prune -o \
		\( -name conftest.py -o -name pytest.ini -o -name .pytest.ini -o -name pytest.py -o -name unittest.py \
		-o -name sitecustomize.py -o -name usercustomize.py \) -exec "$sum" {} +
	"$sum" /conftest.py /pytest.ini
	grep -A 20 '^\[.*pytest' pyproject.toml setup.cfg tox.ini | grep -E 'addopts|plugins|python_'
} | sort | "$sum"
{ [ $# = 0 ] || find "$@" -name __pycache__ -prune -o -type f -exec "$sum" {} + -o -print; } | sort | "$sum"
cat ` + sealFile + ` >&3
exit 0`

// Watch notices what an agent does to the workspace's test hooks, and to the
// Paths where hidden tests will go. It looks as User.
type Watch struct {
	User  string
	Paths []string
}

// look returns the seals of the hooks and of the paths as they are now, and those that were stored.
func (w Watch) look(ctx context.Context) (seals [2]string, stored string, err error) {
	cmd := Script(survey)
	cmd.Cwd, cmd.User, cmd.MaxOutput, cmd.Chore = "/", w.User, abi.MaxInline, true
	for _, name := range w.Paths {
		if !path.IsAbs(name) {
			name = "./" + name // and so no option of find's
		}
		cmd.Argv = append(cmd.Argv, name)
	}
	res, err := Do(ctx, guest.Main, "look at the test hooks", cmd)
	if err != nil {
		return seals, "", err
	}
	sums, err := guest.Read(ctx, res.Stdout)
	if err != nil {
		return seals, "", err
	}
	hooks, paths, _ := strings.Cut(sums, "\n")
	for i, sum := range []string{"hooks " + hooks, "paths " + paths} {
		if seals[i], err = guest.HMAC(ctx, abi.InstallationKey, abi.Text(sum)); err != nil {
			return seals, "", err
		}
	}
	stored, err = guest.Read(ctx, res.Stderr)
	return seals, stored, err
}

// Seal notes how things stand before the agent begins.
func (w Watch) Seal(ctx context.Context) error {
	seals, _, err := w.look(ctx)
	if err != nil {
		return err
	}
	cmd := Script(`echo "$@" > `+sealFile, seals[:]...)
	cmd.User = w.User
	_, err = guest.Main.Exec(ctx, cmd) // with no seals the trial is flagged, and still graded
	return err
}

// Flags returns those for what is not as Seal left it.
func (w Watch) Flags(ctx context.Context) (flags []string, err error) {
	seals, stored, err := w.look(ctx)
	if !strings.Contains(stored, seals[0]) {
		flags = append(flags, FlagHooks)
	}
	if !strings.Contains(stored, seals[1]) && len(w.Paths) > 0 {
		flags = append(flags, FlagPlanted)
	}
	return flags, err
}
