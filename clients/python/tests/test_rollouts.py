import asyncio
import json
import os
import subprocess
import sys

import pytest
from conftest import command, eventually, kill_sandboxes, sandboxes, write_tasks

import paddock

TOUCH = {"id": "touch", "verify": "test -f done", "solution": "touch done # the-hidden-solution"}


def test_paddock_drives_and_outlasts_an_outage(model):
    settings = {"model_base_url": model.url, "model_settings": {"max_retries": 0}, "retries": 0}
    with paddock.Client(env="bwrap").rollouts(
        "tasks", "react", "m", benchmark_params=write_tasks(TOUCH), **settings
    ) as r:
        group = r.group("touch", 3)
        assert sorted((t.attempt, t.reward) for t in group) == [(1, 1), (2, 1), (3, 1)]
        assert group[0].tokens == [paddock.Tokens([2], [7, 8], [-0.5, -1]), paddock.Tokens([4], [7, 8], [-0.5, -1])]
        model.is_down = True
        for trial in r.attempts("touch", 12):
            with pytest.raises(paddock.NoRewardError, match="503"):
                _ = trial.reward
        model.is_down = False
        assert [t.reward for t in r.attempts("touch", 2)] == [1, 1]
        with pytest.raises(paddock.NotFoundError, match='did you mean "touch"'):
            r.group("tuoch", 1)
    report = json.loads(command("report", "--json", r.dir).stdout)
    assert (report["planned"], report["scored"], report["errored"], report["mean"]) == (17, 5, 12, 1)


def test_an_agent_program_has_token_ids_too(model):
    program = """python3 -c '
import json, os, urllib.request as u
body = json.dumps({"model": "m", "messages": [{"role": "user", "content": "Hello."}]}).encode()
key = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
u.urlopen(u.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, key)).read()'; touch done"""
    settings = {"harness_params": {"command": program, "use_model": True}, "model_base_url": model.url}
    client = paddock.Client(env="bwrap")
    with client.rollouts("tasks", "command", "m", benchmark_params=write_tasks(TOUCH), **settings) as r:
        (trial,) = r.group("touch", 1)
    assert (trial.reward, trial.tokens) == (1, [paddock.Tokens([1], [7, 8], [-0.5, -1])])


def test_the_trainer_drives_within_the_limits(home):
    limits = {"max_tool_calls": 4, "tools": ["execute"]}
    client = paddock.Client(env="bwrap")
    with client.rollouts("tasks", benchmark_params=write_tasks(TOUCH), harness_params=limits, out="out") as r:
        with r.episode("touch") as e:
            assert (e.turn.prompt, [tool["name"] for tool in e.turn.tools]) == ("Make a file named done.", ["execute"])
            search = f"grep -rl the-hidden-solutio[n] {home} /workspace /tmp 2>/dev/null | wc -l"
            assert e.call("execute", {"command": search}).text.split()[0] == "0"
            assert e.call("execute", '{"command": ').is_error and e.call("ls", {}).is_error
            assert not e.call("execute", '{"command": "touch done"}', text="Now for it.").done
            assert e.call("execute", {"command": "rm done"}).done
            trial = e.grade()
        assert (trial.reward, trial.flags) == (1, ["limit_reached"])
        assert "Now for it." in json.dumps(trial.trajectory)

        with r.episode("touch") as e:
            assert e.grade("I did nothing.").reward == 0
        with r.episode("touch") as e:
            kill_sandboxes(home)
            assert e.call("execute", {"command": "touch done"}).done
            assert e.grade().record["error"]["code"] == "gone"
        with r.episode("touch"):
            pass
        eventually(lambda: not sandboxes(home))
    assert [row["score"] for row in paddock.load("out")] == [1, 0, None, None]

    brief = {"benchmark_params": write_tasks(TOUCH), "harness_params": {"agent_timeout_seconds": 2}}
    with client.rollouts("tasks", **brief) as r, r.episode("touch") as e:
        assert e.call("execute", {"command": "touch done; sleep 600"}).done
        trial = e.grade()
    assert (trial.reward, trial.flags) == (1, ["agent_timeout"])


def test_each_step_is_a_turn(request):
    steps = {"dataset": request.config.rootpath / "../../examples/harbor/stall-booking"}
    with paddock.Client(env="bwrap").rollouts("harbor", benchmark_params=steps) as r:
        (task,) = r.tasks
        with r.episode(task) as e:
            assert (e.turn.step, e.turn.steps) == (0, 2)
            e.call("execute", {"command": (steps["dataset"] / "steps/book/solution/solve.sh").read_text()})
            e.answer()
            assert e.turn.step == 1
            assert [step["rewards"] for step in e.grade().record["steps"]] == [{"reward": 1}, {"reward": 0}]


async def test_more_than_there_is_room_for_wait(home):
    most = 0

    async def play(r):
        nonlocal most
        async with r.episode("touch") as e:
            most = max(most, len(sandboxes(home)))
            await e.call("execute", {"command": "touch done"})
            return (await e.grade()).reward

    async with (
        paddock.AsyncClient(env="bwrap") as client,
        await client.rollouts("tasks", benchmark_params=write_tasks(TOUCH), concurrency=3) as r,
    ):
        assert await asyncio.gather(*(play(r) for _ in range(30))) == [1] * 30
    assert 1 <= most <= 3


@pytest.fixture
def shared(home, model, monkeypatch):
    """A server of an operator's."""
    monkeypatch.setenv("PADDOCK_SERVE_TOKEN", "a-token-of-some-length")
    (home / "c.json").write_text(json.dumps({"benchmarks": {"tasks": write_tasks(TOUCH)}}))
    flags = ["--allow-benchmark=tasks", "--allow-harness=react", f"--allow-model-url={model.url}/", "--listen=:0"]
    args = [os.environ["PADDOCK_BIN"], "serve", "--env=bwrap", "--config=c.json", *flags]
    with subprocess.Popen(args, stderr=subprocess.PIPE, text=True) as server:
        yield next(word.rstrip(",") for line in server.stderr for word in line.split() if word.startswith("http:"))
        server.terminate()


def test_a_server_offers_only_what_its_operator_allows(shared, model):
    client = paddock.Client(shared)
    allowed = {"benchmark": "tasks", "harness": "react", "model": "m", "model_base_url": model.url}
    assert [t.reward for t in client.run(**allowed, out="mine")] == [1]
    assert len(paddock.load("runs/mine")) == 1
    for change, cause in [
        ({"benchmark": "gsm8k"}, "--allow-benchmark"),
        ({"harness": "oracle"}, "--allow-harness"),
        ({"model_base_url": model.url + "/other"}, "--allow-model-url"),
        ({"env": "local"}, "as its operator has set them"),
        ({"out": "../up"}, "a path as out"),
        ({"benchmark_params": {"dataset": "tasks.jsonl"}}, "only its operator"),
        ({"harness_params": {"mcp_servers": {"a": {"url": model.url}}}}, "only its operator"),
        ({"model_settings": {"api_key": {"env": "HOME"}}}, "only its operator"),
    ]:
        for start in (client.run, client.rollouts):
            with pytest.raises(paddock.PaddockError, match=cause):
                start(**allowed | change)
    with client.rollouts(**allowed, harness_params={"system_prompt": "${HOME}"}) as r:
        assert r.group("touch", 1)[0].trajectory["steps"][0]["message"] == "${HOME}"
    with pytest.raises(paddock.PaddockError, match="launch files"):
        client.launch("c.json")


@pytest.mark.parametrize("is_private", [False, True])
def test_a_client_that_dies_leaks_no_sandbox(home, shared, is_private):
    client = "paddock.Client(env='bwrap', config='c.json')" if is_private else f"paddock.Client({shared!r})"
    program = f"""
import paddock
with {client}.rollouts("tasks", out="out") as r, r.episode("touch") as e:
    print(r.dir, flush=True)
    e.call("execute", {{"command": "sleep 600"}})
"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE, text=True) as trainer:
        run = home / trainer.stdout.readline().strip()
        assert len(sandboxes(home)) == 1
        trainer.kill()
    eventually((run / "summary.json").exists)
    assert (sandboxes(home), [row["error"]["code"] for row in paddock.load(run)]) == ([], ["canceled"])


def test_the_example(request, model):
    write_tasks(TOUCH)
    with open("paddock.yaml", "w") as file:
        file.write("benchmarks: {tasks: {dataset: tasks.jsonl}}")
    example = request.config.rootpath / "../../examples/python/advantages.py"
    printed = subprocess.check_output([sys.executable, example, "m", model.url], text=True)
    assert printed == "touch: reward 1.0, advantage +0.00, 4 tokens\n" * 4
