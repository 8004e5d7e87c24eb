"""Collects a group of rollouts for each task, and their advantages, as GRPO does.

    python examples/python/advantages.py MODEL http://localhost:8000/v1
"""

import asyncio
import statistics
import sys

import paddock

GROUP = 4


def advantages(group: list[paddock.Trial]) -> list[tuple[paddock.Trial, float]]:
    """An error says nothing of the policy, so it is left out. A pass that tampered with the verifier earns 0."""
    graded = [trial for trial in group if trial.error is None]
    rewards = [0.0 if "tampered" in trial.flags else trial.reward for trial in graded]
    if not graded:
        return []
    mean, spread = statistics.fmean(rewards), statistics.pstdev(rewards) or 1
    return [(trial, (reward - mean) / spread) for trial, reward in zip(graded, rewards, strict=True)]


async def main(model: str, url: str) -> None:
    async with (
        paddock.AsyncClient() as client,
        await client.rollouts(
            "tasks", "react", model, model_base_url=url, model_params={"temperature": 1, "max_tokens": 100}
        ) as rollouts,
    ):
        for group in asyncio.as_completed([rollouts.group(task, GROUP) for task in rollouts.tasks]):
            for trial, advantage in advantages(await group):
                written = sum(len(reply.completion_ids or []) for reply in trial.tokens)
                print(f"{trial.task_id}: reward {trial.reward}, advantage {advantage:+.2f}, {written} tokens")


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], sys.argv[2]))
