"""The rows of metrics.csv as TensorBoard events."""

import time
from pathlib import Path

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.proto.summary_pb2 import Summary

from mcpjax.storage.metrics_file import Row


class TensorBoard:
    """Writes in the caller's thread, so that a full disk is an error there and never a hang."""

    def __init__(self, directory: Path, resumed_at: int) -> None:
        directory.mkdir(exist_ok=True)
        self._writer = EventsWriter(str(directory / "events"), f".{resumed_at}")
        # This makes TensorBoard forget what an interrupted run logged after its checkpoint.
        self._emit(resumed_at + 1, file_version="brain.Event:2")
        self._emit(resumed_at + 1, session_log=SessionLog(status=SessionLog.START))

    def write(self, row: Row) -> None:
        values = [Summary.Value(tag=k, simple_value=x) for k, x in row.items() if k != "step"]
        self._emit(int(row["step"]), summary=Summary(value=values))

    def close(self) -> None:
        self._writer.close()

    def _emit(self, step: int, **content: object) -> None:
        self._writer.write_event(Event(wall_time=time.time(), step=step, **content))
        self._writer.flush()
