"""`--cluster local`: a Dask scheduler in this process, and a worker process for each core.

Whoever reaches a scheduler can run code on its workers. So all of it listens on 127.0.0.1 alone, and wants a
key that is made for the one job, which keeps out the machine's other users.
"""

import asyncio
import logging
import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import dask
from distributed import LocalCluster, Security, Worker

from boxwright.runtime.children import child_process, give_orders, take_orders
from boxwright.runtime.cluster_tasks import ONE_THREAD

LOOPBACK = "127.0.0.1"
_SETTINGS = {
    # Dask always opens an HTTP port; without routes it serves nothing.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
}
_KEYS = ("tls_ca_file", "tls_worker_cert", "tls_worker_key")


@contextmanager
def local_cluster(workers: int) -> Iterator[tuple[LocalCluster, list[subprocess.Popen]]]:
    """The cluster and its workers' processes."""
    with ExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="boxwright-"))
        # Started first, so that they import while the scheduler starts.
        # In a session of their own they get no Ctrl-C, which is for the client to handle.
        start = partial(child_process, stdout=subprocess.DEVNULL, start_new_session=True)
        processes = [stack.enter_context(start(__name__, os.environ | ONE_THREAD)) for _ in range(workers)]
        with dask.config.set(_SETTINGS):
            cluster = LocalCluster(
                n_workers=0,
                host=LOOPBACK,
                security=True,
                dashboard_address=None,
                scheduler_kwargs={"dashboard_address": f"{LOOPBACK}:0"},
                silence_logs=logging.CRITICAL,
            )
        stack.enter_context(cluster)
        keys = {name: getattr(cluster.security, name) for name in _KEYS}
        orders = {"scheduler": cluster.scheduler_address, "scratch": scratch, "keys": keys}
        for process in processes:
            stack.callback(process.kill)  # before the scheduler closes, which would wait for them
            give_orders(process, orders)
        # Killing the workers cuts off requests that are under way, of which asyncio would complain.
        stack.callback(cluster.loop.asyncio_loop.set_exception_handler, lambda loop, problem: None)
        yield cluster, processes


async def _work(scheduler: str, scratch: str, keys: dict[str, str]) -> None:
    async with Worker(
        scheduler,
        host=LOOPBACK,
        nthreads=1,
        memory_limit=0,
        local_directory=scratch,
        security=Security(require_encryption=True, **keys),
        dashboard_address=f"{LOOPBACK}:0",
    ) as worker:
        await worker.finished()


if __name__ == "__main__":
    logging.disable(logging.CRITICAL)  # a task's errors reach the client as exceptions
    with dask.config.set(_SETTINGS):
        asyncio.run(_work(**take_orders()))
