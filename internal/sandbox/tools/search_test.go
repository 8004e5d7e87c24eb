package tools_test

import "strings"

func testLs(a agent) {
	a.sh("mkdir empty sub many; touch .hidden 世界 'a[1].txt' sub/inner; cd many; touch " + numbered("f%d ", 10, 59))
	const top = "['@/.hidden', '@/a[1].txt', '@/empty', '@/many', '@/sub', '@/世界']"
	a.gives("ls", args{}, top)
	a.gives("ls", args{"path": "@/sub/.."}, top)
	a.gives("ls", args{"path": "sub/"}, "['@/sub/inner']")
	a.gives("ls", args{"path": "many"}, "["+numbered("'@/many/f%d', ", 10, 58)+"'@/many/f59']")
	a.gives("ls", args{"path": "empty"}, "No files found")
	a.refuses("ls", args{"path": "absent"}, "Path '@/absent': path_not_found")
	a.refuses("ls", args{"path": ".hidden"}, "not_a_directory")

	a.sh("cd many; touch " + numbered("%d"+strings.Repeat("n", 200)+" ", 1, 420))
	a.mentions("ls", args{"path": "many"}, "results truncated")
}

func testGrep(a agent) {
	a.put("a.txt", "hello\nHello\nhello 世界\nno\nsay hello\r\n", "b:1:c.py", "x = str | int  # hello\n",
		"deep/er/d.py", "hello\n",
		"latin1.md", "caf\xe9 au lait\n", "min.js", "wide"+strings.Repeat("x", 100_000)+"\nwide again\n", "many",
		numbered("item %d "+strings.Repeat("y", 100)+"\n", 1, 1200))
	a.sh("mkdir empty; mkfifo pipe")
	a.gives("grep", args{"pattern": "hello"}, "@/a.txt\n@/b:1:c.py\n@/deep/er/d.py")
	a.gives("grep", args{"pattern": "hello", "output_mode": "count"}, "@/a.txt: 3\n@/b:1:c.py: 1\n@/deep/er/d.py: 1")
	a.gives("grep", args{"pattern": "hello", "path": "a.txt", "output_mode": "content"},
		"@/a.txt:\n  1: hello\n  3: hello 世界\n  5: say hello")
	a.gives("grep", args{"pattern": "str | int", "output_mode": "content"}, "@/b:1:c.py:\n  1: x = str | int  # hello")
	a.gives("grep", args{"pattern": "世界"}, "@/a.txt")
	a.gives("grep", args{"pattern": "lait", "output_mode": "content"}, "@/latin1.md:\n  1: caf\uFFFD au lait")
	a.gives("grep", args{"pattern": "hello", "glob": "*.py"}, "@/b:1:c.py\n@/deep/er/d.py")
	a.gives("grep", args{"pattern": "hello", "glob": "deep/**/*.{py,go}"}, "@/deep/er/d.py")
	a.gives("grep", args{"pattern": "HELLO"}, "No matches found")
	a.gives("grep", args{"pattern": "HELLO", "path": "a.txt"}, "No matches found")
	a.gives("grep", args{"pattern": "hello", "path": "empty"}, "No matches found")
	a.mentions("grep", args{"pattern": "h.*o"}, "No matches found", "literal text")
	a.refuses("grep", args{"pattern": "hello", "path": "absent"}, "path_not_found")

	a.gives("grep", args{"pattern": "wide", "output_mode": "content"},
		"@/min.js:\n  1: wide"+strings.Repeat("x", 1996)+"...\n  2: wide again")
	a.gives("grep", args{"pattern": "hello", "path": "a.txt", "output_mode": "count", "max_count": 3}, "@/a.txt: 3")
	a.mentions("grep", args{"pattern": "hello", "output_mode": "count", "max_count": 4},
		"@/b:1:c.py: 1\n\n", "incomplete")
	a.mentions("grep", args{"pattern": "hello", "max_count": 1}, "@/a.txt\n\n", "incomplete")
	a.mentions("grep", args{"pattern": "item", "output_mode": "count"}, "@/many: 1000\n", "incomplete")
	a.mentions("grep", args{"pattern": "item", "output_mode": "content"}, "  1: item 1 ", "results truncated")
}

func testGlob(a agent) {
	a.sh("mkdir -p src/lib dir.py .github; touch x.py f1.txt f2.txt f3.txt f世.txt .env src/a.py src/b.go " +
		"src/lib/c.py .github/d.py; ln -s x.py link.md; ln -s src dirlink.md")
	for pattern, want := range map[string]string{
		"*.py":                ".github/d.py src/a.py src/lib/c.py x.py",
		"**/*.py":             "src/a.py src/lib/c.py x.py",
		"./*.py":              "x.py",
		"src/*.{py,go}":       "src/a.py src/b.go",
		"src/**":              "src/a.py src/b.go src/lib/c.py",
		"{src/lib,.github}/*": ".github/d.py src/lib/c.py",
		"@/src/*/*.py":        "src/lib/c.py",
		"f?.txt":              "f1.txt f2.txt f3.txt f世.txt",
		"f[1-2].txt":          "f1.txt f2.txt",
		"f[!1-2].txt":         "f3.txt f世.txt",
		".*":                  ".env",
		"*.md":                "link.md",
	} {
		a.gives("glob", args{"pattern": pattern}, "['@/"+strings.ReplaceAll(want, " ", "', '@/")+"']")
	}
	a.gives("glob", args{"pattern": "/*.py", "path": "src"}, "['@/src/a.py']")
	a.gives("glob", args{"pattern": "*env"}, "No files found")
	a.gives("glob", args{"pattern": "absent/*"}, "No files found")
	a.refuses("glob", args{"pattern": "*", "path": "absent"}, "path_not_found")
	a.refuses("glob", args{"pattern": "../*"}, "'..'")
	a.refuses("glob", args{"pattern": "[a"}, "invalid glob pattern")
	a.refuses("glob", args{"pattern": strings.Repeat("{a,b}", 40)}, "more than 1000")
}
