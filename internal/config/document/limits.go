package document

// Limits on one document. Sizes count bytes after unzipping. Counts of values bound
// memory where values are tiny, or repeated by aliases.
const (
	// MaxData bounds a data file that has to be read whole.
	MaxData   = 256 << 20
	maxValues = 5_000_000

	maxSettings      = 4 << 20
	maxSettingValues = 500_000

	maxDepth   = 200
	maxColumns = 20_000
)

func tooDeep(line int) error { return errorAt(line, "the limit is %d levels of nesting", maxDepth) }

func tooMany(line, most int) error { return errorAt(line, "the limit is %d values", most) }

// checkMarks bounds the memory of a library that builds all its values before any
// can be counted. In the library's syntax, each value needs one of the marks.
func checkMarks(text []byte, marks string, most int) error {
	var isMark [256]bool
	for _, c := range []byte(marks) {
		isMark[c] = true
	}
	left := most
	for i, c := range text {
		if !isMark[c] {
			continue
		}
		left--
		if left < 0 {
			return errorAt(lineAt(text, i),
				"the limit is %d of the marks that can start a value (%s), even inside text", most, marks)
		}
	}
	return nil
}
