"""Finds the control plane's programs, installing them from conda-forge the first time.

An installation appears in the cache by one rename, so a directory that exists there is complete.
"""

import fcntl
import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

from gateway.errors import SetupError

ETCD = "etcd"
APISERVER = "kube-apiserver"
CONTROLLER_MANAGER = "kube-controller-manager"
PROGRAMS = (ETCD, APISERVER, CONTROLLER_MANAGER)

_KUBERNETES = "kubernetes-server 1.34.3"
# conda-forge has no Arm build of etcd 3.4.
_UNTESTED_ARM = (_KUBERNETES, "etcd >=3.6,<3.8")
PINS = {
    ("Linux", "x86_64"): (_KUBERNETES, "etcd 3.4.16"),
    ("Linux", "aarch64"): _UNTESTED_ARM,
    ("Darwin", "arm64"): _UNTESTED_ARM,
}

_WAYS_OUT = (
    f"Either pass --binaries DIR, a directory that holds {', '.join(PROGRAMS)} (from the etcd and "
    "Kubernetes projects' releases, or built from their source), or pass --kubeconfig FILE to use a "
    "cluster you already have, such as one from kind, minikube or Docker Desktop."
)


def ensure_binaries(directory: Path | None) -> Path:
    """The directory that holds PROGRAMS: the one given, checked, or else the pinned installation."""
    directory = _pinned() if directory is None else directory.absolute()
    missing = [name for name in PROGRAMS if not shutil.which(directory / name)]
    if missing:
        raise SetupError(f"{directory} has no executable {', '.join(missing)}. {_WAYS_OUT}")
    return directory


def install_packages(*specs: str) -> Path:
    """The `bin` directory of these conda-forge packages, such as "kubernetes-client 1.34.3"."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "drover"
    name = re.sub(r"[^\w.]+", "-", " ".join([*specs, platform.system(), platform.machine()])).lower()
    prefix = cache / name
    if not prefix.exists():
        try:
            _install(prefix, specs)
        except OSError as error:
            raise SetupError(f"cannot install into {cache}: {error}.") from error
    return prefix / "bin"


def _pinned() -> Path:
    system, machine = platform.system(), platform.machine()
    if (system, machine) not in PINS:
        raise SetupError(f"conda-forge has no Kubernetes control plane for {system} {machine}. {_WAYS_OUT}")
    try:
        return install_packages(*PINS[system, machine])
    except SetupError as error:
        raise SetupError(f"{error} {_WAYS_OUT}") from error


def _install(prefix: Path, specs: tuple[str, ...]) -> None:
    wanted = " and ".join(specs)
    scratch = prefix.with_name(f"{prefix.name}.partial")
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with prefix.with_name(f"{prefix.name}.lock").open("w") as lock:
        print(f"Installing {wanted} from conda-forge, once, into {prefix}", file=sys.stderr, flush=True)
        fcntl.flock(lock, fcntl.LOCK_EX)
        if prefix.exists():
            return
        shutil.rmtree(scratch, ignore_errors=True)
        try:
            # The child shares the lock: if we are killed, nobody clears the scratch directory under it.
            subprocess.run(
                [sys.executable, "-P", Path(__file__).with_name("download.py"), scratch, prefix, *specs],
                stdin=subprocess.DEVNULL,
                pass_fds=[lock.fileno()],
                check=False,
            )
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    if not prefix.exists():
        raise SetupError(f"could not install {wanted} from conda-forge; the cause is printed above.")
