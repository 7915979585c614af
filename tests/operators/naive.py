"""What a cron job with `kubectl delete` does. A test that it cannot break proves nothing."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tests.support.admin import Admin


@contextmanager
def naive_deleter(plane, namespace):
    """Deletes every finished pod, five times a second."""
    stopping = threading.Event()

    def sweep():
        with Admin(plane.url, plane.ca_file, plane.tokens["peer"]) as client:
            while not stopping.wait(0.2):
                for phase in ("Succeeded", "Failed"):
                    for pod in client.pods(namespace, fieldSelector=f"status.phase={phase}"):
                        client.delete(pod)

    with ThreadPoolExecutor(1) as pool:
        sweeping = pool.submit(sweep)
        try:
            yield
        finally:
            stopping.set()
        sweeping.result()
