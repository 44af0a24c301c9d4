"""The script that `install.py` runs in a process of its own, so that rattler's memory leaves with it.

Arguments: a scratch directory, the directory to make, then conda package specs.
"""

import asyncio
import os
import sys
from pathlib import Path

import rattler


async def download(scratch: Path, prefix: Path, specs: list[str]) -> None:
    records = await rattler.solve(
        ["conda-forge"],
        [rattler.MatchSpec(spec, strict=False) for spec in specs],
        gateway=rattler.Gateway(cache_dir=scratch / "index", show_progress=True),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    staged = scratch / "prefix"
    await rattler.install(
        records,
        staged,
        cache_dir=scratch / "packages",
        alternative_target_prefix=prefix,
        execute_link_scripts=False,
        show_progress=True,
    )
    staged.rename(prefix)


def main() -> int:
    try:
        asyncio.run(download(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]))
    except (Exception, KeyboardInterrupt) as error:  # rattler's exceptions share no narrower base
        print(f"{type(error).__name__}: {error}", file=sys.stderr, flush=True)
        return 1
    return 0


if __name__ == "__main__":
    # rattler's threads can abort the interpreter while it finalizes.
    os._exit(main())
