"""The work of a trivial trial, for Inspect AI: a command that solves it, and one that verifies that."""

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import Score, mean, scorer
from inspect_ai.solver import solver
from inspect_ai.util import sandbox


@solver
def oracle(line):
    async def solve(state, generate):
        await sandbox().exec(["sh", "-c", line])
        return state

    return solve


@scorer(metrics=[mean()])
def passes(line):
    async def score(state, target):
        result = await sandbox().exec(["sh", "-c", line])
        assert result.success
        return Score(value=1)

    return score


@task
def trivial(samples, solve, verify):
    dataset = [Sample(input="Write answer.txt.") for _ in range(samples)]
    return Task(dataset=dataset, solver=oracle(solve), scorer=passes(verify), sandbox="local")
