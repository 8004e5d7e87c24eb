"""Drives so many episodes of five tool calls, 100 at once, and prints the server's memory in MB after each thousand."""

import asyncio
import re
import sys
from pathlib import Path

import paddock


async def main(episodes: int, command: str) -> None:
    async def play(task: str) -> None:
        async with rollouts.episode(task) as episode:
            for _ in range(5):
                await episode.call("execute", {"command": command})
            assert (await episode.grade("done")).reward == 1

    async with (
        paddock.AsyncClient(env="local") as client,
        await client.rollouts("tasks", benchmark_params={"dataset": "tasks.jsonl"}, concurrency=100) as rollouts,
    ):
        for _ in range(episodes // len(rollouts.tasks)):
            await asyncio.gather(*map(play, rollouts.tasks))
            status = Path(f"/proc/{client._server.pid}/status").read_text()
            print(int(re.search(r"VmRSS:\s*(\d+)", status)[1]) * 1024 / 1e6)


asyncio.run(main(int(sys.argv[1]), sys.argv[2]))
