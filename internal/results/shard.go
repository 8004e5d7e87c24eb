package results

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"

	"github.com/paddock-run/paddock/abi"
)

// ParseShard reads "I/N". The empty string and "0/1" are the whole run.
func ParseShard(text string) (Shard, error) {
	if text == "" || text == "0/1" {
		return Shard{}, nil
	}
	first, second, _ := strings.Cut(text, "/")
	index, indexErr := strconv.Atoi(first)
	count, countErr := strconv.Atoi(second)
	if indexErr != nil || countErr != nil || index < 0 || index >= count {
		return Shard{}, abi.Errorf(abi.BadSettings, "--shard %q: expected I/N with I from 0 to N-1, such as 0/4", text)
	}
	return Shard{index, count}, nil
}

func (s Shard) String() string { return fmt.Sprintf("%d/%d", s.Index, max(s.Count, 1)) }

// Has reports whether a trial belongs to the shard. That depends on no other
// task, and stored runs depend on it, so it must never change.
func (s Shard) Has(taskID string, attempt int) bool {
	if s.Count <= 1 {
		return true
	}
	sum := sha256.Sum256([]byte(taskID))
	return int((uint64(binary.BigEndian.Uint32(sum[:]))+uint64(attempt))%uint64(s.Count)) == s.Index
}
