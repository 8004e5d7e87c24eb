"""A backend for LangChain's deep agents. It needs the extra `deepagents`, and `python3` in the sandbox."""

import asyncio
import contextlib
import contextvars
import functools
import inspect
import uuid
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Self, TypeVar

from deepagents.backends.protocol import ExecuteResponse, FileDownloadResponse, FileUploadResponse
from deepagents.backends.sandbox import BaseSandbox
from langchain_core.runnables.config import ensure_config
from langchain_core.tools import BaseTool, StructuredTool

from paddock._loop import submit, wait
from paddock.blocking import Client
from paddock.errors import PaddockError
from paddock.sessions import AsyncSession

T = TypeVar("T")

_FILE_ERRORS = {
    "not_found": "file_not_found",
    "is_directory": "is_directory",
    "permission": "permission_denied",
    "denied": "permission_denied",
    "invalid": "invalid_path",
}

# Root can read a file that has no permissions, but the protocol says that nobody may.
_IS_UNREADABLE = 'find -L "$1" -maxdepth 0 -type f ! -perm -400 ! -perm -040 ! -perm -004 | grep -q .'

# A script that came on stdin could not start processes by multiprocessing, or show its lines in a traceback.
_RUN_PYTHON = """file=$(mktemp) && cat >"$file" || exit
trap 'rm "$file"' EXIT
PYTHONPATH=.${PYTHONPATH:+:$PYTHONPATH} python3 "$file"
"""

# Is set while a command's output is for the base class to parse, and not for the model.
_parsed = contextvars.ContextVar("parsed", default=False)


async def _soon(work: Awaitable[T]) -> T:
    return await asyncio.wrap_future(submit(work))


class PaddockSandbox(BaseSandbox):
    """A sandbox on any Environment, made on first use and again when it is lost.

    With no `name`, each LangGraph thread has its own. Sandboxes are sessions, and so outlive this process, unless
    this is used in a `with` block: those that it has used are then destroyed at the end, or if the process dies.
    `env` and `env_params` are for a private server; give `client` to use another. `timeout` is in seconds, for a
    command that has none.
    """

    def __init__(
        self,
        name: str | None = None,
        *,
        env: str | None = None,
        env_params: Mapping[str, Any] | None = None,
        client: Client | None = None,
        timeout: int = 1800,
    ) -> None:
        if client is not None and (env or env_params):
            raise ValueError("a client has its own Environment, so give either that or env")
        self._name = name
        self._threadless = f"deepagents-{uuid.uuid4()}"
        self._owns_client = client is None
        self._client = client or Client(env=env, env_params=env_params)
        self._timeout = timeout
        self._held: dict[str, asyncio.Task[AsyncSession]] | None = None
        self._untold: dict[str, str] = {}

    @property
    def id(self) -> str:
        """The session's name, for the thread that is running."""
        thread = ensure_config().get("configurable", {}).get("thread_id")
        return self._name or (self._threadless if thread is None else f"thread:{thread}")

    async def _session(self, name: str) -> AsyncSession:
        session = self._client._inner.session(name)
        if self._held is None:
            return session
        if name not in self._held:
            self._held[name] = asyncio.create_task(session.__aenter__())
        return await asyncio.shield(self._held[name])

    async def _execute(self, name: str, command: str, timeout: int | None, stdin: str = "") -> ExecuteResponse:
        session = await self._session(name)
        limit = self._timeout if timeout is None else timeout
        # Models write for bash, where there is one.
        argv = ["/bin/sh", "-c", 'exec "$(command -v bash || echo /bin/sh)" -c "$1"', "sh", command]
        try:
            result = await session.exec(argv, timeout=limit, merge=True, stdin=stdin)
        except PaddockError as error:
            if error.code not in ("gone", "too_large", "invalid"):  # which the model can do something about
                raise
            return ExecuteResponse(f"Error: {error}", exit_code=1)
        output = result.stdout + (f"\n[The command was stopped after {limit} s.]" if result.timed_out else "")
        if result.lost:
            self._untold[name] = result.lost
        if not _parsed.get() and name in self._untold:
            output = f"[{self._untold.pop(name)}]\n{output}"
        return ExecuteResponse(output, result.exit_code, result.truncated)

    async def _upload(self, name: str, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        session = await self._session(name)
        responses = []
        for path, content in files:
            try:
                await session.write(_absolute(path), content)
                responses.append(FileUploadResponse(path))
            except PaddockError as error:
                responses.append(FileUploadResponse(path, _FILE_ERRORS.get(error.code, error.message)))
        return responses

    async def _download(self, name: str, paths: list[str]) -> list[FileDownloadResponse]:
        session = await self._session(name)
        responses = []
        for path in paths:
            try:
                content = await session.read(_absolute(path))
                check = await session.exec(["/bin/sh", "-c", _IS_UNREADABLE, "sh", path])
                if check.lost:
                    self._untold[name] = check.lost
                if check.exit_code == 0:
                    raise PaddockError(f"{path} may not be read", "permission")
                responses.append(FileDownloadResponse(path, content))
            except PaddockError as error:
                responses.append(FileDownloadResponse(path, None, _FILE_ERRORS.get(error.code, error.message)))
        return responses

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        return wait(self._execute(self.id, command, timeout))

    async def aexecute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        return await _soon(self._execute(self.id, command, timeout))

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return wait(self._upload(self.id, files))

    async def aupload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return await _soon(self._upload(self.id, files))

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return wait(self._download(self.id, paths))

    async def adownload_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return await _soon(self._download(self.id, paths))

    def python_tool(self) -> BaseTool:
        """Returns the tool `execute_python`, in the same sandboxes, for any LangChain agent."""

        async def run(name: str, code: str) -> str:
            result = await self._execute(name, _RUN_PYTHON, None, code)
            failure = f"[It exited with the status {result.exit_code}.]\n" if result.exit_code else ""
            return failure + result.output or "[It printed nothing.]"

        def execute_python(code: str) -> str:
            """Run a Python program in the sandbox, and return what it prints. Files last; variables do not."""
            return wait(run(self.id, code))

        async def aexecute_python(code: str) -> str:
            return await _soon(run(self.id, code))

        return StructuredTool.from_function(execute_python, aexecute_python)

    def __enter__(self) -> Self:
        self._held = {}
        return self

    def __exit__(self, *_: object) -> None:
        held, self._held = self._held or {}, None

        async def release() -> None:
            async with contextlib.AsyncExitStack() as stack:
                for entering in held.values():
                    stack.push_async_callback((await entering).__aexit__)

        try:
            wait(release())
        finally:
            if self._owns_client:
                self._client.close()

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.__exit__)


def _absolute(path: str) -> str:
    if not path.startswith("/"):
        raise PaddockError(f"{path} is not absolute", "invalid")
    return path


def _parsing(method: Callable[..., Any]) -> Callable[..., Any]:
    """Keeps the news of a lost sandbox out of the output of a method's commands, until the model runs one itself."""

    @functools.wraps(method)
    def blocking(*args: Any, **named: Any) -> Any:
        before = _parsed.set(True)
        try:
            return method(*args, **named)
        finally:
            _parsed.reset(before)

    @functools.wraps(method)
    async def awaited(*args: Any, **named: Any) -> Any:
        before = _parsed.set(True)
        try:
            return await method(*args, **named)
        finally:
            _parsed.reset(before)

    return awaited if inspect.iscoroutinefunction(method) else blocking


for _verb in ("ls", "read", "write", "edit", "delete", "grep", "glob"):
    for _name in {_verb, "a" + _verb} & vars(BaseSandbox).keys():
        setattr(PaddockSandbox, _name, _parsing(getattr(BaseSandbox, _name)))
