import json
import pickle

import pytest
from conftest import command, sandboxes, write_tasks

import paddock

PASSES = {"id": "a", "solution": "touch done", "verify": "test -f done", "metadata": {"level": "easy"}}
FAILS = {"id": "b", "solution": "true", "verify": "test -f done", "metadata": {"level": "hard"}}


def test_a_run_is_followed_and_loaded(home):
    run = paddock.Client(env="bwrap").run("tasks", "oracle", benchmark_params=write_tasks(PASSES, FAILS), attempts=2)
    assert sorted((t.task_id, t.reward) for t in run) == [("a", 1), ("a", 1), ("b", 0), ("b", 0)]
    assert run.wait()[0]["mean"] == json.loads(command("report", "--json", run.dir).stdout)["mean"] == 0.5

    with open(f"{run.dir}/trials.jsonl", "a") as log:
        failure = {"status": "error", "score": None, "error": {"code": "gone", "phase": "agent", "message": "-"}}
        log.write(json.dumps(run.trials[0].record | {"task_id": "b", "attempt": 2} | failure) + '\n{"task_id": "a"')
    frame = paddock.dataframe(run.dir, trajectories=True)
    assert frame.groupby("metadata.level").score.agg(["mean", "count"]).values.tolist() == [[1, 2], [0, 1]]
    assert frame.trajectory[0]["steps"] and frame.harness[0] == "oracle"
    with pytest.raises(paddock.BadSettingsError, match="not a run directory"):
        paddock.load(home)


def test_a_cancelled_run_resumes(home):
    slow = {"id": "c", "solution": "sleep 600", "verify": "true"}
    with paddock.Client(env="bwrap") as client:
        settings = {"benchmark_params": write_tasks(PASSES, slow), "out": home / "out"}
        with client.run("tasks", "oracle", **settings) as run:
            assert next(iter(run)).task_id == "a"
        (summary,) = run.wait()
        assert (summary["scored"], summary["pending"], sandboxes(home)) == (1, 1, [])
        settings["benchmark_params"]["sample_ids"] = ["a"]
        assert list(client.run("tasks", "oracle", **settings)) == []


def test_a_launch(home):
    benchmark = {"id": "tasks", **write_tasks(PASSES)}
    requests = [{"name": name, "benchmark": benchmark, "harness": name} for name in ("nop", "oracle")]
    (home / "l.json").write_text(json.dumps({"defaults": {"environment": "bwrap"}, "requests": requests}))
    run = paddock.Client().launch(home / "l.json", out="both")
    assert sorted((t.run_dir, t.reward) for t in run) == [("both/nop", 0), ("both/oracle", 1)]
    assert [(row["run"], row["score"]) for row in paddock.load("both")] == [("nop", 0), ("oracle", 1)]


def test_errors_are_the_commands():
    client = paddock.Client(env="bwrap")
    with pytest.raises(paddock.BadSettingsError) as raised:
        client.run("tasks", "orcale")
    assert f"paddock: {pickle.loads(pickle.dumps(raised.value))}\n" == command("run", "tasks", "orcale").stderr
    with pytest.raises(paddock.PaddockError, match="atempts"):
        client.run("tasks", "oracle", atempts=2)
