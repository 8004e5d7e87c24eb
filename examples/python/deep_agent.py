"""A deep agent with a sandbox for each thread.

    pip install './clients/python[deepagents]'
    python examples/python/deep_agent.py anthropic:MODEL 'Write fib.py, and run it for n=30.'
"""

import sys

from deepagents import create_deep_agent
from langchain_core.language_models import BaseChatModel

from paddock.deepagents import PaddockSandbox


def ask(model: str | BaseChatModel, question: str) -> str:
    with PaddockSandbox() as sandbox:
        agent = create_deep_agent(model, backend=sandbox, tools=[sandbox.python_tool()])
        state = agent.invoke({"messages": [{"role": "user", "content": question}]}, {"configurable": {"thread_id": "1"}})
        return str(state["messages"][-1].text)


if __name__ == "__main__":
    print(ask(sys.argv[1], sys.argv[2]))
