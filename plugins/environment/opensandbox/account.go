package main

import (
	"cmp"
	"context"
	"strconv"
	"strings"

	"github.com/paddock-run/paddock/abi"
)

// account is a user as execd wants one. The zero account is the sandbox's default.
type account struct {
	uid, gid *uint32
	home     string
	// other is the uid of a user who is not the default one.
	other string
}

// account looks a Command.User up in the sandbox.
func (b *box) account(ctx context.Context, user string) (account, error) {
	b.server.mu.Lock()
	as, cached := b.accounts[user]
	b.server.mu.Unlock()
	if cached || user == "" {
		return as, nil
	}
	name, group, _ := strings.Cut(user, ":")
	answer, err := b.ask(ctx, account{}, accountScript(), map[string]string{"_user": name, "_group": group})
	if err != nil {
		return as, err
	}
	as, listed, err := parseAccount(answer, name, group)
	if err == nil && listed {
		b.server.mu.Lock()
		defer b.server.mu.Unlock()
		b.accounts[user] = as
	}
	return as, err
}

// parseAccount reads the answer of account.sh. A number need not be listed in
// the image; as in Docker, such a user's group is 0 and its home is the root.
func parseAccount(answer, name, group string) (as account, listed bool, err error) {
	fields := strings.SplitN(answer, ":", 5)
	if len(fields) != 5 {
		return as, false, abi.Errorf(abi.Internal, "cannot look the user %q up: the sandbox answered %q",
			name, brief(answer))
	}
	ownUID, ownGID, uid, gid := fields[0], fields[1], cmp.Or(fields[2], name), cmp.Or(fields[3], group, "0")
	if as.uid = parseID(uid); as.uid == nil {
		return account{}, false, abi.Errorf(abi.Invalid, "the sandbox has no user %q", name)
	}
	if as.gid = parseID(gid); as.gid == nil {
		return account{}, false, abi.Errorf(abi.Invalid, "the sandbox has no group %q", group)
	}
	as.home = cmp.Or(fields[4], "/")
	switch {
	case uid == ownUID && gid == ownGID:
		as.uid, as.gid = nil, nil // only root may name a user, even itself
	case ownUID != "0":
		return account{}, false, abi.Errorf(abi.Permission, "cannot run as %s:%s: OpenSandbox can change user only "+
			"in an image that runs as root, and this one runs as %s", uid, gid, brief(ownUID))
	case uid != ownUID:
		as.other = strconv.FormatUint(uint64(*as.uid), 10)
	}
	return as, fields[2] != "", nil
}

func parseID(text string) *uint32 {
	id, err := strconv.ParseUint(text, 10, 32)
	if err != nil {
		return nil
	}
	return new(uint32(id))
}
