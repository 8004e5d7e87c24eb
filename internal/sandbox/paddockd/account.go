package paddockd

import (
	"cmp"
	"os"
	"os/user"
	"strconv"
	"strings"
	"syscall"

	"github.com/paddock-run/paddock/abi"
)

// Account is a user of a sandbox.
type Account struct {
	UID, GID uint32
	Groups   []uint32
	// Home, if set, takes the place of the daemon's HOME.
	Home string
}

func (a *Account) credential() *syscall.Credential {
	if a == nil {
		return nil
	}
	return &syscall.Credential{Uid: a.UID, Gid: a.GID, Groups: a.Groups}
}

// account returns nil for the daemon's own.
func (s *Server) account(name string) (*Account, error) {
	if name == "" {
		return s.Default, nil
	}
	a, err := lookUp(name)
	switch {
	case err != nil:
		return nil, err
	case int(a.UID) == os.Getuid() && (int(a.GID) == os.Getgid() || !strings.Contains(name, ":")):
		return nil, nil
	case !self().CanSwitch:
		return nil, abi.Errorf(abi.Unsupported, "the daemon in the sandbox cannot act as the user %.60q", name)
	}
	// As in Docker, a HOME that the image has set is everybody's.
	if home := os.Getenv("HOME"); home != "" && home != "/" && home != "/root" {
		a.Home = ""
	}
	return a, nil
}

// lookUp reads a user as Docker does. A number need not be listed: its group is then 0, and its home the root.
func lookUp(name string) (*Account, error) {
	name, group, _ := strings.Cut(name, ":")
	listed, err := user.Lookup(name)
	if err != nil {
		listed, err = user.LookupId(name)
	}
	var groups []string
	if err != nil {
		listed = &user.User{Uid: name, Gid: "0"}
	} else if group == "" {
		groups, _ = listed.GroupIds() // with no list of groups, it is in none
	}
	if named, err := user.LookupGroup(group); err == nil {
		group = named.Gid
	}
	ids := parseIDs([]string{listed.Uid, cmp.Or(group, listed.Gid)})
	if len(ids) < 2 {
		return nil, abi.Errorf(abi.Invalid, "the sandbox has no user or group %.60q", strings.Trim(name+":"+group, ":"))
	}
	return &Account{UID: ids[0], GID: ids[1], Groups: parseIDs(groups), Home: cmp.Or(listed.HomeDir, "/")}, nil
}

// parseIDs passes over what is no id.
func parseIDs(words []string) (ids []uint32) {
	for _, word := range words {
		if id, err := strconv.ParseUint(word, 10, 32); err == nil && id != 1<<32-1 {
			ids = append(ids, uint32(id))
		}
	}
	return ids
}
