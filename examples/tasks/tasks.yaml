# paddock check tasks -B dataset=examples/tasks/tasks.yaml
tasks:
  # Graded by a command. The agent never sees verify_files.
  - id: slugify
    prompt: >
      Finish slug.sh. It prints its argument in lower case, with one hyphen for each
      run of characters that are neither letters nor digits, and none at either end.
    files:
      slug.sh: |
        #!/bin/sh
        echo "$1"
    solution: |
      cat > slug.sh <<'END'
      #!/bin/sh
      printf '%s\n' "$1" | tr A-Z a-z | sed 's/[^a-z0-9][^a-z0-9]*/-/g; s/^-//; s/-$//'
      END
    verify_files:
      check.sh: |
        set -ex
        test "$(sh slug.sh 'North Field')" = north-field
        test "$(sh slug.sh '  Gate #2: open! ')" = gate-2-open
    verify: sh check.sh
    verify_timeout_seconds: 30

  # Graded by its answer, with a file from beside this one.
  - id: wettest-month
    prompt: In which month of rain.csv did most rain fall? Put it alone on your last line, as YYYY-MM.
    files:
      rain.csv: {from: data/rain.csv}
    solution: |
      awk -F, 'NR > 1 { mm[substr($1, 1, 7)] += $2 } END { for (m in mm) print mm[m], m }' rain.csv |
        sort -n | tail -n 1 | cut -d' ' -f2
    target: 2024-04
    match: last_line

  # Needs no sandbox. Any of the targets is right.
  - id: gait
    prompt: Which gait of a horse has two beats, with diagonal legs moving together? Reply with one word.
    target: [trot, jog]
    match: ignore_case
    metadata: {topic: horses}
