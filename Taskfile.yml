# Run with Task, or without installing it: go tool -modfile=tools/task/go.mod task NAME
# That takes minutes the first time. Each task is one command, which also works by itself.
version: "3"

tasks:
  build:
    desc: Build ./paddock
    cmd: go build ./cmd/paddock

  test:
    desc: Run the tests that need only Go
    cmd: go test ./...

  test-long:
    desc: Also run the whole data sets, and the kills and faults at full size
    env: {PADDOCK_TEST_LONG: "1", PADDOCK_TEST_SLOW: "1"}
    cmd: go test -timeout 60m ./...

  test-model:
    desc: Test against a real model on llama.cpp, and against OpenAI's SDK
    cmd: bash .ci/model

  test-cluster:
    desc: Test on a real Kubernetes, with pods deleted at random; it needs root and the packages of .ci/run
    env: {PADDOCK_TEST_SLOW: "1"}
    cmd: bash -c 'dir=$(mktemp -d) && bash .ci/cluster "$dir" install && . .ci/docker && bash .ci/kubernetes "$dir"'

  soak:
    desc: Run 100,000 trials and 5,000 agent programs with faults, and look for leaks
    env: {PADDOCK_TEST_SOAK: "1", PADDOCK_TEST_LONG: "1"}
    cmd: go test -timeout 60m -run TestSoak -v ./test

  lint:
    desc: Lint all Go code, and vet it for Linux, macOS and WebAssembly
    cmd: bash .ci/lint

  docs:
    desc: Generate docs/reference from the manifests
    cmd: go test ./internal/testing/reference -update

  bench:
    desc: "Measure each workload beside its floor; to choose some: task bench -- Thousand"
    dir: bench
    cmd: go test -run '^$' -benchtime 1x -timeout 60m -bench '{{.CLI_ARGS | default "."}}'

  dist:
    desc: Make release archives and wheels in dist/, with the plugins ready made
    cmd: go run ./internal/cmd/dist
