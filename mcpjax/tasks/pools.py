"""The sets of start states, layouts and randomised models that a task draws ahead of time."""

import enum


class Pool(enum.IntEnum):
    """Each purpose has its own pool, so no policy is evaluated on what it has learnt from.

    The value is the random seed that the pool is drawn with.
    """

    TRAINING = 0
    VALIDATION = 101
    """For the evaluations during training, which choose the best policy."""
    TEST = 102
    """For everything that plays a trained policy."""
