"""A Drover whose log is part of what a test checks."""

from contextlib import contextmanager

from bench.rig.servers import Drover


@contextmanager
def checked_drover(kubeconfig, data_dir, **options):
    """Fails, once it has stopped, if it logged a traceback."""
    with Drover(kubeconfig, data_dir, **options) as server:
        yield server
    assert "Traceback" not in server.log, server.log
