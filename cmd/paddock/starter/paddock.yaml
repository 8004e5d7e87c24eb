# yaml-language-server: $schema=paddock.schema.json
# Paddock reads this file in its own directory. "paddock config docs KIND ID" lists any plugin's parameters.
benchmarks:
  tasks:
    dataset: tasks.yaml

harnesses:
  react:
    max_turns: 10
