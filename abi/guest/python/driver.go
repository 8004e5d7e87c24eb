package python

import (
	"embed"
	"fmt"
	"strings"
	"sync"

	"github.com/paddock-run/paddock/abi"
)

//go:embed driver/main.py
var mainProgram string

//go:embed driver/*.py
var driver embed.FS

// modules returns the rest of the driver, as its main program reads it.
var modules = sync.OnceValue(func() abi.Data {
	var group sections
	files, _ := driver.ReadDir("driver") // what is embedded can be read
	for _, file := range files {
		if name := strings.TrimSuffix(file.Name(), ".py"); name != "main" && name != "__init__" {
			source, _ := driver.ReadFile("driver/" + file.Name())
			group.add(name, abi.Text(string(source)))
		}
	}
	return group.data()
})

// sections is a group of named texts, in the form that driver/main.py describes.
type sections struct {
	index    string
	contents []abi.Data
}

func (s *sections) add(name string, content abi.Data) {
	s.index += fmt.Sprintln(name, content.Len())
	s.contents = append(s.contents, content)
}

func (s *sections) data() abi.Data {
	return abi.Join(abi.Text(fmt.Sprintf("%08d\n%s", len(s.index), s.index)), abi.Join(s.contents...))
}
