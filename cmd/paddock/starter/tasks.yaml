# Your benchmark. A task is graded by a command (verify), by its answer (target) or by a model (rubric).
# "paddock check tasks" finds the tasks that their own solution fails, or that doing nothing passes.
tasks:
  - id: touch
    prompt: "Run: touch done.txt"
    solution: touch done.txt
    verify: test -f done.txt
    metadata: {topic: shell}

  - id: total
    prompt: Add up the numbers in bales.txt, and write the sum to total.txt.
    files:
      bales.txt: |
        12
        30
        7
    solution: awk '{ sum += $1 } END { print sum }' bales.txt > total.txt
    verify: test "$(cat total.txt)" = 49
    metadata: {topic: shell}

  - id: capital
    prompt: What is the capital of France?
    target: Paris
    metadata: {topic: geography}
