"""Jobs in processes of their own, which compile together and are timed one at a time."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator

from benchmarks.accelerator.jobs import READY

GB_PER_JOB = 4


def outcomes(jobs: list[dict], deadline: float) -> Iterator[dict]:
    """Each job with its result, or with why it has none. `deadline` is of `time.monotonic`."""
    gigabytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 1e9
    together = max(1, min(os.cpu_count() or 1, int(gigabytes / GB_PER_JOB)))
    for first in range(0, len(jobs), together):
        some = jobs[first : first + together]
        if time.monotonic() >= deadline:
            yield from (job | {"skipped": "out of time"} for job in some)
            continue
        with contextlib.ExitStack() as stack:
            workers = [stack.enter_context(_worker(job, deadline)) for job in some]
            # No job's clock starts until the others have finished or fallen silent.
            first_words = [next(worker) for worker in workers]
            for job, worker, word in zip(some, workers, first_words, strict=True):
                yield job | (next(worker) if word == READY else word)


@contextlib.contextmanager
def _worker(job: dict, deadline: float) -> Iterator[Iterator]:
    """What the process says. Asking for more after READY gives it its turn."""
    command = [sys.executable, "-m", "benchmarks.accelerator.jobs", json.dumps(job)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile("w+") as errors:
        process = subprocess.Popen(
            command, stderr=errors, env=os.environ | {"TMPDIR": scratch}, **pipes
        )

        def words() -> Iterator:
            for line in process.stdout:
                if line.strip() == READY:
                    yield READY
                    with contextlib.suppress(BrokenPipeError):
                        os.write(process.stdin.fileno(), b"\n")
                elif line.startswith("{"):
                    yield json.loads(line)
            errors.seek(0)
            late = time.monotonic() >= deadline
            yield {"skipped": "out of time"} if late else {"failed": errors.read()[-1000:]}

        alarm = threading.Timer(deadline - time.monotonic(), process.kill)
        with process:
            alarm.start()
            try:
                yield words()
            finally:
                alarm.cancel()
                process.kill()
