"""Ctrl-C ends the work, wherever it lands."""

import contextlib
import gc
import signal
import time

import pytest

from mcpjax.signals import deferred_signals, insistent_interrupts


def test_in_a_callback_of_the_garbage_collector():
    def callback(phase, info):
        gc.callbacks.remove(callback)
        signal.raise_signal(signal.SIGINT)

    finished = False
    with pytest.raises(KeyboardInterrupt), insistent_interrupts():
        gc.callbacks.append(callback)
        gc.collect(0)
        for _ in range(1000):
            time.sleep(0.01)
        finished = True
    assert not finished


def test_once_it_is_swallowed_training_does_not_begin():
    began = False
    with pytest.raises(KeyboardInterrupt), insistent_interrupts():
        with contextlib.suppress(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
        with deferred_signals():
            began = True
    assert not began
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
