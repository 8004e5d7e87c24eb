package paddockd

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Before any packet, the daemon and the script that installs it say lines of Mark, one of these words and
// perhaps more. The host passes over other lines, such as a login's banner.
const (
	Mark = "paddockd: "

	SaysWants   = "wants"   // the script, with an Identity; it then reads the daemon's size on a line, and the daemon
	SaysNowhere = "nowhere" // the script, with the places where the daemon could not be put
	SaysAt      = "at"      // the script, with the directory where it was put, if it was only to install it
	SaysReady   = "ready"   // the daemon, with an Identity; it then reads a Setup on a line
	SaysServing = "serving" // and packets follow
	SaysLost    = "lost"    // the daemon that was to be resumed is not there
)

// Setup is what the host tells a daemon as it starts.
type Setup struct {
	// Address names the socket by which other carriers reach it. With Resume, it is another daemon's, to
	// which this one only passes the bytes on.
	Address string
	Resume  bool

	Key     []byte
	Window  int
	Default *Account
	Carrier Carrier
}

// Carrier is a kind of thing that carries packets. It says how a daemon knows that the host has gone.
type Carrier string

// The kinds.
const (
	// Pipes end when the host does.
	Pipes Carrier = "pipes"
	// Relayed streams may stay open and silent.
	Relayed Carrier = "relayed"
	// Polls are commands that each run "join". Their input is a byte, for how many seconds to wait for
	// a frame, and a batch of packets. Their output is a batch.
	Polls Carrier = "polls"
)

// Patience is how long a daemon's calls outlast a carrier that has ended, or has been silent.
func (c Carrier) Patience() time.Duration {
	if c == Pipes {
		return 1500 * time.Millisecond
	}
	return 30 * time.Second
}

// Linger is how much longer the daemon itself stays. One that is gone sooner was killed.
func (c Carrier) Linger() time.Duration {
	if c == Polls {
		return 10 * time.Minute
	}
	return 30 * time.Second
}

// ExitNoDaemon is the status of a "join" that found none.
const ExitNoDaemon = 69

// Identity is what a process in a sandbox says of itself.
type Identity struct {
	// Platform is as Go spells it, such as "linux/amd64".
	Platform string
	Account
	// CanSwitch says that it can act as any user, and end their processes.
	CanSwitch bool
}

var machines = map[string]string{
	"x86_64": "amd64", "i386": "amd64", "i686": "amd64", "aarch64": "arm64", "armv8l": "arm64",
}

// ParseIdentity reads "SYSTEM MACHINE|UID|GID|GROUPS|CAPABILITIES|HOME". The middle four are as in
// /proc/self/status, and empty where there is none. A 32-bit image is taken to be on a 64-bit kernel.
func ParseIdentity(text string) (id Identity, err error) {
	fields := strings.SplitN(text, "|", 6)
	if len(fields) < 6 {
		return id, errors.New("it did not say what it is")
	}
	system, machine, _ := strings.Cut(strings.ToLower(fields[0]), " ")
	if known := machines[machine]; known != "" {
		machine = known
	}
	id.Platform, id.Groups, id.Home = system+"/"+machine, parseIDs(strings.Fields(fields[3])), fields[5]
	if ids := parseIDs([]string{firstWord(fields[1]), firstWord(fields[2])}); len(ids) == 2 {
		id.UID, id.GID = ids[0], ids[1]
	}
	const kill, setGID, setUID = 1 << 5, 1 << 6, 1 << 7
	capabilities, _ := strconv.ParseUint(firstWord(fields[4]), 16, 64)
	id.CanSwitch = id.UID == 0 && ^capabilities&(kill|setGID|setUID) == 0
	return id, nil
}

func firstWord(text string) string { return append(strings.Fields(text), "")[0] }

var introduction = sync.OnceValue(func() string {
	status, _ := os.ReadFile("/proc/self/status")
	field := func(name string) string {
		_, rest, _ := strings.Cut(string(status), "\n"+name+":")
		value, _, _ := strings.Cut(rest, "\n")
		return value
	}
	home, _, _ := strings.Cut(os.Getenv("HOME"), "\n")
	return fmt.Sprintf("%s %s|%d|%d|%s|%s|%s",
		runtime.GOOS, runtime.GOARCH, os.Getuid(), os.Getgid(), field("Groups"), field("CapEff"), home)
})

var self = sync.OnceValue(func() Identity {
	id, _ := ParseIdentity(introduction()) // it has every field
	return id
})
