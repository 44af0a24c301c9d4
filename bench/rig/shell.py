"""The programs of a stand-in pod. They are imitations, with files in memory: nothing runs on this machine."""

import asyncio
import io
import posixpath
import shlex
import tarfile
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

PROMPT = b"$ "
_BLOCK = 1 << 15

Write = Callable[[bytes], Awaitable[None]]


@dataclass
class Session:
    """One exec or attach. `run` lists the commands."""

    hostname: str
    files: dict[str, bytes]
    stdin: asyncio.StreamReader
    stdout: Write
    stderr: Write
    tty: bool
    size: dict[str, int] = field(default_factory=lambda: {"Height": 24, "Width": 80})
    _exited: bool = False

    async def run(self, command: list[str]) -> int:
        """Gives the exit code."""
        match command:
            # The second is how the Rancher Dashboard looks for a shell.
            case ["sh" | "/bin/sh" | "bash", *rest] if not rest or rest[-1].endswith("exec /bin/sh"):
                return await self._interact()
            case ["sh" | "/bin/sh" | "bash", "-c", script]:
                return await self._script(script)
            case ["exit", *code] if all(map(str.isdigit, code)):
                self._exited = True
                return int(code[0]) if code else 0
            case ["echo", *words]:
                await self._print(" ".join(words))
            case ["hostname"]:
                await self._print(self.hostname)
            case ["stty", "size"]:
                await self._print("{Height} {Width}".format_map(self.size))
            case ["ls"]:
                await self._print("\n".join(sorted(self.files)))
            case ["sleep", seconds] if seconds.isdigit():
                await asyncio.sleep(int(seconds))
            case ["cat"]:
                while data := await self.stdin.read(_BLOCK):
                    await self.stdout(data)
            case ["cat", path] if path in self.files:
                await self._pour(self.files[path])
            case ["head", "-c", count, "/dev/zero"] if count.isdigit():
                for left in range(int(count), 0, -_BLOCK):
                    await self.stdout(bytes(min(left, _BLOCK)))
            # The last three are what `kubectl cp` runs.
            case ["test", "-d", path]:
                return int(not any(name.startswith(f"{path.rstrip('/')}/") for name in self.files))
            case ["tar", "-xmf", "-", "-C", directory]:
                self._unpack(await self.stdin.read(), directory)
            case ["tar", "cf", "-", path] if path in self.files:
                await self._pour(self._pack(path))
            case [name, *_]:
                await self.stderr(self._line(f"sh: {name}: not found"))
                return 127
        return 0

    async def _script(self, script: str) -> int:
        code = 0
        for command in script.split(";"):
            if not self._exited:
                try:
                    words = shlex.split(command)
                except ValueError:
                    words = [command]
                code = await self.run(words)
        return code

    async def _interact(self) -> int:
        code = 0
        while not self._exited and (line := await self._read_line()) is not None:
            code = await self._script(line)
        return code

    async def _read_line(self) -> str | None:
        """A terminal prompts, echoes and erases."""
        if not self.tty:
            return (await self.stdin.readline()).decode(errors="replace") or None
        await self.stdout(PROMPT)
        line = b""
        while (key := await self.stdin.read(1)) not in (b"\r", b"\n"):
            if key in (b"", b"\x04"):
                return None
            if key != b"\x7f":
                line += key
                await self.stdout(key)
            elif line:
                line = line[:-1]
                await self.stdout(b"\b \b")
        await self.stdout(b"\r\n")
        return line.decode(errors="replace")

    def _line(self, text: str) -> bytes:
        return f"{text}\n".replace("\n", "\r\n" if self.tty else "\n").encode()

    async def _print(self, text: str) -> None:
        await self.stdout(self._line(text))

    async def _pour(self, data: bytes) -> None:
        for start in range(0, len(data), _BLOCK):
            await self.stdout(data[start : start + _BLOCK])

    def _unpack(self, archive: bytes, directory: str) -> None:
        with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
            for member in tar:
                if content := tar.extractfile(member):
                    self.files[posixpath.join(directory, member.name)] = content.read()

    def _pack(self, path: str) -> bytes:
        archive, member = io.BytesIO(), tarfile.TarInfo(path.lstrip("/"))
        member.size = len(self.files[path])
        with tarfile.open(fileobj=archive, mode="w") as tar:
            tar.addfile(member, io.BytesIO(self.files[path]))
        return archive.getvalue()
