"""The mirror images of a rollout's samples, which PPO learns from beside the samples themselves."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from mcpjax.agents.layer import Layer
from mcpjax.learning.ppo_maths import Samples
from mcpjax.spaces import PRIVILEGED
from mcpjax.task.mirror import Flip, Mirror


class LayerMirror(NamedTuple):
    """A task's mirror, for the raw inputs of one layer and of its critic."""

    inputs: Flip
    action: Flip
    privileged: Flip | None


class Images(NamedTuple):
    """The fields of `Samples` that differ in the mirror."""

    obs: Float[Array, "rows obs"]
    action: Float[Array, "rows action"]
    privileged: Float[Array, "rows privileged"] | None


def layer_mirror(mirror: Mirror, layer: Layer) -> LayerMirror:
    frames = [mirror.of_groups(x.groups) for x in layer.frame_spaces]
    hidden = [group for group in mirror.spaces.groups if group.name == PRIVILEGED]
    privileged = mirror.of_groups(hidden) if hidden else None
    return LayerMirror(Flip.joined(frames), mirror.action, privileged)


def with_images(samples: Samples) -> Samples:
    """Return the samples, followed by their mirror images.

    An image keeps its sample's advantage, target and old log-probability. The old policy's own
    log-probability of the image could be tiny, which makes the update unstable.
    """
    own = samples._replace(images=None)
    both: Samples = jax.tree.map(
        lambda x, y: jnp.concatenate([x, y]), own, own._replace(**samples.images._asdict())
    )
    return both
