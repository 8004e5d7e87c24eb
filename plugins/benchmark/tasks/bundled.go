package main

import (
	"encoding/json"
	"fmt"
	"hash/fnv"
	"maps"
	"slices"

	"github.com/paddock-run/paddock/abi"
)

// starters need only a shell and the commands that busybox has.
var starters = []map[string]string{{
	"id":       "greeting",
	"prompt":   "Create greeting.txt with the one line: Hello, paddock",
	"solution": "echo 'Hello, paddock' > greeting.txt",
	"verify":   `[ "$(cat greeting.txt)" = 'Hello, paddock' ]`,
}, {
	"id": "sum-column",
	"prompt": "feed.csv has a header, and then a horse and its kilograms of hay on each line. " +
		"Write the total of the kilograms to total.txt.",
	"files.feed.csv": "horse,kg\nBramble,9\nJuniper,12\nOtto,7\nPepper,14\n",
	"solution": `t=0; while IFS=, read -r _ kg; do [ "$kg" = kg ] || t=$((t + kg)); done < feed.csv; ` +
		`echo $t > total.txt`,
	"verify": `[ "$(cat total.txt)" = 42 ]`,
}, {
	"id":               "unique-names",
	"prompt":           "Write the names in visits.txt to names.txt in alphabetical order, each only once.",
	"files.visits.txt": "otto\nbramble\notto\npepper\nbramble\njuniper\n",
	"solution":         "sort -u visits.txt > names.txt",
	"verify":           `[ "$(cat names.txt)" = "$(printf 'bramble\njuniper\notto\npepper')" ]`,
}, {
	"id": "count-errors",
	"prompt": "Each line of gate.log has a time, a level and a message. " +
		"Write to count.txt how many lines have the level ERROR.",
	"files.gate.log": "06:00 INFO opened\n06:02 ERROR latch stuck\n06:03 INFO ERROR cleared\n09:40 WARN slow hinge\n" +
		"18:15 ERROR left open\n",
	"solution": "grep -c '^[^ ]* ERROR ' gate.log > count.txt",
	"verify":   `[ "$(cat count.txt)" = 2 ]`,
}, {
	"id":       "rename-files",
	"prompt":   "In notes/, give every file that ends in .txt the ending .md instead. Leave the other files alone.",
	"setup":    "mkdir notes && cd notes && echo a > farrier.txt && echo b > 'vet visit.txt' && echo c > rota.csv",
	"solution": `for f in notes/*.txt; do mv "$f" "${f%.txt}.md"; done`,
	"verify": `cd notes && [ "$(cat farrier.md 'vet visit.md' rota.csv)" = "$(printf 'a\nb\n` +
		`c')" ] && set -- * && [ $# = 3 ]`,
}, {
	"id":                "edit-config",
	"prompt":            "In stable.conf, change the port of [web] to 9090. Change nothing else.",
	"files.stable.conf": "[db]\nport = 8080\n[web]\nport = 8080\nworkers = 4\n",
	"solution":          `sed '/^\[web\]/,$s/8080/9090/' stable.conf > new && mv new stable.conf`,
	"verify":            `[ "$(cat stable.conf)" = "$(printf '[db]\nport = 8080\n[web]\nport = 9090\nworkers = 4')" ]`,
}, {
	"id": "fix-script",
	"prompt": "largest.sh should print the largest of its arguments, which are whole numbers, but it is " +
		"wrong when all are negative. Fix it.",
	"files.largest.sh": "#!/bin/sh\nbest=0\nfor n; do\n\tif [ \"$n\" -gt \"$best\" ]; then best=$n; fi\ndone\n" +
		"echo \"$best\"\n",
	"solution": `sed 's/^best=0/best=$1/' largest.sh > new && cat new > largest.sh`,
	"verify":   `[ "$(sh largest.sh -7 -2 -9)" = -2 ] && [ "$(sh largest.sh 3 11 5)" = 11 ]`,
}, {
	"id": "write-script",
	"prompt": "Write reverse.sh, a script for sh that prints its arguments in reverse order, one on " +
		"each line.",
	"solution": `printf '%s\n' 'i=$#; while [ $i -gt 0 ]; do eval "a=\${$i}"; printf "%s\n" "$a"; ` +
		`i=$((i - 1)); done' > reverse.sh`,
	"verify_files.check.sh": "[ \"$(sh reverse.sh a 'b  c' d)\" = \"$(printf 'd\\nb  c\\na')\" ] && [ \"$(sh " +
		"reverse.sh x)\" = x ]\n",
	"verify": "sh check.sh",
}, {
	"id": "find-key",
	"prompt": "One file under barn/ has a line that starts with \"key: \". " +
		"Reply with what follows that, alone on your last line.",
	"setup": "mkdir -p barn/loft/.box barn/stall && echo straw > barn/stall/floor && echo 'key: brass-17' > " +
		"barn/loft/.box/tin",
	"solution": "grep -rh '^key: ' barn | cut -c6-",
	"target":   "brass-17",
	"match":    "last_line",
}, {
	"id": "fence-posts",
	"prompt": "A rectangular paddock is 30 m by 18 m. Posts stand 3 m apart all round it, with one at each corner. " +
		"How many are there? End your reply with the number.",
	"target": "32",
	"match":  "number",
}}

// bundled returns the starters as the host would give them from a file.
func bundled() (records []abi.Record) {
	for i, fields := range starters {
		r := abi.Record{Index: i, Line: i + 1, Texts: map[string]abi.Data{}}
		digest := fnv.New128a()
		for _, key := range slices.Sorted(maps.Keys(fields)) {
			r.Texts[key] = abi.Text(fields[key])
			_, _ = fmt.Fprintf(digest, "%q%q", key, fields[key]) // a hash never fails
		}
		if target, ok := fields["target"]; ok {
			r.Values = map[string]json.RawMessage{"target": fmt.Appendf(nil, "%q", target)}
		}
		r.Digest = fmt.Sprintf("%x", digest.Sum(nil))
		records = append(records, r)
	}
	return records
}
