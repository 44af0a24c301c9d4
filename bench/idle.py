"""What idle sockets cost Drover: `python -m bench.idle --help`."""

import asyncio
import json
import resource
import signal
import tempfile
from contextlib import AsyncExitStack
from pathlib import Path

import click
import psutil
import uvloop
from websockets.asyncio.client import ClientConnection, connect

from bench.rig.servers import Drover
from gateway.embedded.plane import ControlPlane
from gateway.subscribe.socket import PING_SECONDS

# What a page of the Dashboard typically holds open.
WATCHES = (
    {"resourceType": "count"},
    {"resourceType": "schema"},
    {"resourceType": "namespace"},
    {"resourceType": "pod", "mode": "resource.changes", "debounceMs": 4000},
)
# Each socket gets two of Drover's pings and three of the WebSocket protocol's in this time.
IDLE_SECONDS = 2 * PING_SECONDS
BASELINE_SECONDS = 10


async def measure(server: Drover, sockets: int, watches: int) -> dict[str, str]:
    process, headers, tls = psutil.Process(server.pid), server.headers(), server.ssl if server.tls else None
    url = f"{server.url.replace('http', 'ws', 1)}/v1/subscribe"

    async def open_one() -> ClientConnection:
        opening = connect(
            url, additional_headers=headers, ssl=tls, proxy=None, ping_interval=None, max_queue=None
        )
        socket = await stack.enter_async_context(opening)
        for watch in WATCHES[:watches]:
            await socket.send(json.dumps(watch))
            while b"resource.start" not in await socket.recv(decode=False):
                pass
        return socket

    async def cpu_share(seconds: float) -> str:
        before = sum(process.cpu_times()[:2])
        await asyncio.sleep(seconds)
        return f"{(sum(process.cpu_times()[:2]) - before) / seconds:.1%}"

    async with AsyncExitStack() as stack:
        # The first socket pays for what all share.
        await open_one()
        baseline, before = await cpu_share(BASELINE_SECONDS), process.memory_info().rss
        opened = [await open_one() for _ in range(sockets)]
        loaded = await cpu_share(IDLE_SECONDS)
        each = (process.memory_info().rss - before) / sockets
        if any(socket.close_code is not None for socket in opened):
            raise click.ClickException("a socket was closed during the run")
    return {
        "Resident memory for each socket": f"{each / 1000:.0f} KB",
        "Share of one core, with one socket": baseline,
        f"Share of one core, with {sockets:,}": loaded,
    }


@click.command(context_settings={"show_default": True})
@click.option("--sockets", type=click.IntRange(min=1), default=5000)
@click.option("--watches", type=click.IntRange(0, len(WATCHES)), default=len(WATCHES), help="On each socket.")
@click.option("--tls", is_flag=True, help="Serve TLS.")
def main(sockets: int, watches: int, tls: bool) -> None:
    """Print the memory and CPU that Drover spends on sockets which get nothing but pings."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, sockets + 1000), hard))
    with (
        tempfile.TemporaryDirectory(prefix="idle-") as scratch,
        ControlPlane(Path(scratch, "plane"), controllers=False) as plane,
        Drover(
            plane.kubeconfig, Path(scratch, "drover"), tls=tls, args=[f"--sockets-per-user={sockets + 1}"]
        ) as server,
    ):
        figures = uvloop.run(measure(server, sockets, watches))
    click.echo("\n".join(["| | Drover |", "| --- | --: |", *(f"| {k} | {v} |" for k, v in figures.items())]))


if __name__ == "__main__":
    main()
