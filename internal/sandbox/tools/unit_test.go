package tools

import (
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v5"

	"github.com/paddock-run/paddock/abi"
	"github.com/paddock-run/paddock/internal/base/blob"
	"github.com/paddock-run/paddock/internal/sandbox"
)

func TestDefinitions(t *testing.T) {
	t.Parallel()
	var got []string
	for _, def := range Definitions(true) {
		s, err := jsonschema.CompileString(def.Name+".json", string(def.Parameters))
		if err != nil {
			t.Fatal(err)
		}
		got = append(got, def.Name+"("+strings.Join(s.Required, " ")+")")
	}
	const want = "execute(command) ls() read_file(file_path) write_file(file_path content) edit_file(file_path " +
		"old_string new_string) " +
		"grep(pattern) glob(pattern) execute_python(code) " +
		"start_program(command) read_program(id) type_to_program(id text) stop_program(id)"
	if strings.Join(got, " ") != want {
		t.Errorf("got %s\nwant %s", got, want)
	}
}

// None of these needs the sandbox, so there is none.
func TestBadCallsGoBackToTheModel(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ name, arguments, want string }{
		{"bash", `{}`, `no tool "bash"; the tools are execute, ls`},
		{"execute", ``, "command is required"},
		{"execute", `{"command": "ls`, "not valid JSON"},
		{"execute", `["ls"]`, "must be a JSON object"},
		{"execute", `{"command": ["ls"]}`, "command must be of type string"},
		{"execute", `{"command": "ls", "timeout": -1}`, "from 0 to 3600"},
		{"read_file", `{"file_path": "a", "limit": 1.5}`, "limit must be of type integer"},
		{"read_file", `{"file_path": "a", "limit": "NaN"}`, "limit must be of type integer"},
		{"read_file", `{"file_path": "a\u0000"}`, "NUL"},
		{"read_file", `{"file_path": "~/a"}`, "~ is not expanded"},
		{"ls", `{"path": "` + strings.Repeat("a", 5000) + `"}`, "longer than 4096"},
		{
			"edit_file", `{"file_path": "a", "old_string": "a", "new_string": "", "replace_all": "maybe"}`,
			"must be of type boolean",
		},
		{"grep", `{"pattern": "a", "output_mode": "lines"}`, "one of files_with_matches, content, count"},
		{"grep", `{"pattern": "a\nb"}`, "within one line"},
		{"grep", `{"pattern": "a", "max_count": 0}`, "at least 1"},
		{"glob", `{"pattern": "/"}`, "names no file"},
	} {
		m, err := Answer(t.Context(), new(sandbox.Box), abi.Part{Name: c.name, Data: abi.Text(c.arguments)})
		if err != nil {
			t.Fatal(err)
		}
		if got, _ := blob.String(m.Parts[0].Data); !m.Parts[0].IsError || !strings.Contains(got, c.want) {
			t.Errorf("%s %.60s: got %q, want an error with %q", c.name, c.arguments, got, c.want)
		}
	}
}

func TestEditCannotOutgrowTheLimit(t *testing.T) {
	t.Parallel()
	_, _, err := edit{old: "a", new: strings.Repeat("b", 1<<20), all: true}.apply(strings.Repeat("a", 1<<20))
	if err == nil || !strings.Contains(err.Error(), "larger than 64 MiB") {
		t.Errorf("got %v", err)
	}
}
