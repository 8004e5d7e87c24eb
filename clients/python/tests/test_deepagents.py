import re
import runpy

import pytest
from conftest import ENVIRONMENTS, kill_sandboxes, sandboxes
from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_tests.integration_tests import SandboxIntegrationTests

from paddock.deepagents import PaddockSandbox


class TestStandard(SandboxIntegrationTests):
    @pytest.fixture(scope="class", params=ENVIRONMENTS)
    def sandbox(self, request):
        # One of them runs "python", which Debian calls python3.
        params = ENVIRONMENTS[request.param] | {"env_variables": {"PATH": "/tmp/bin:/usr/bin:/bin"}}
        with PaddockSandbox("standard", env=request.param, env_params=params) as sandbox:
            assert sandbox.execute("mkdir /tmp/bin && ln -s /usr/bin/python3 /tmp/bin/python").exit_code == 0
            yield sandbox


class Scripted(BaseChatModel):
    """Each of its steps makes a tool call of the last message. After those, it repeats that."""

    steps: list

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **_):
        return self

    def _generate(self, messages, *_, **__):
        done, last = sum(m.type == "tool" for m in messages), messages[-1].text
        reply = AIMessage(last)
        if done < len(self.steps):
            name, args = self.steps[done](last)
            reply = AIMessage("", tool_calls=[{"id": f"call{done}", "name": name, "args": args}])
        return ChatResult(generations=[ChatGeneration(message=reply)])


def ask(agent, text, thread):
    return agent.invoke({"messages": [text]}, {"configurable": {"thread_id": thread}})["messages"][-1].text


@pytest.mark.parametrize("env", ENVIRONMENTS)
def test_a_deep_agent_reads_a_long_output_back(env):
    steps = [
        lambda _: ("execute", {"command": "seq -f 'row-%g' 50000"}),
        lambda said: ("read_file", {"file_path": re.search(r"/large_tool_results/\w+", said)[0], "offset": 31336}),
    ]
    with PaddockSandbox(env=env, env_params=ENVIRONMENTS[env]) as backend:
        assert "row-31337" in ask(create_deep_agent(Scripted(steps=steps), backend=backend), "Go.", "a")


async def test_each_thread_has_a_sandbox_and_hears_when_it_is_lost(home):
    with PaddockSandbox(env="bwrap") as backend:
        program = Scripted(steps=[lambda code: ("execute_python", {"code": code})])
        agent = create_agent(program, tools=[backend.python_tool()])
        count = "open('n', 'a').write('x'); print(len(open('n').read()))"
        assert sandboxes(home) == []
        assert [ask(agent, count, thread) for thread in "aba"] == ["1\n", "1\n", "2\n"]
        later = await agent.ainvoke({"messages": [count]}, {"configurable": {"thread_id": "b"}})
        assert later["messages"][-1].text == "2\n"
        assert "ZeroDivisionError" in ask(agent, "1/0", "a")
        assert len(sandboxes(home)) == 2
    assert sandboxes(home) == []

    with PaddockSandbox("named", env="bwrap") as backend:
        assert backend.execute("[[ a == a ]] && sleep 5", timeout=1).output.endswith("stopped after 1 s.]")
        kill_sandboxes(home)
        assert backend.read("/etc/passwd").error is None
        assert re.fullmatch(r"\[.*sandbox.*\]\nnew\n", backend.execute("echo new").output)
        assert backend.execute("echo again").output == "again\n"


def test_the_example(request):
    example = runpy.run_path(request.config.rootpath / "../../examples/python/deep_agent.py")
    assert example["ask"](Scripted(steps=[lambda code: ("execute_python", {"code": code})]), "print(6 * 7)") == "42\n"
