"""The whole agent as an ONNX model: from raw observations to deterministic, bounded actions."""

import dataclasses
import importlib.metadata
import json
from pathlib import Path
from typing import Any

import jax
import numpy as np
import onnx
from jaxtyping import Array
from onnx import helper

from mcpjax.agents.agent import Agent
from mcpjax.agents.dense import Weights
from mcpjax.agents.onnx_graph import Graph
from mcpjax.spaces import Spaces

OPSET = 18


def to_onnx(agent: Agent, params: Weights, metadata: dict[str, Any] | None = None) -> bytes:
    """`obs` to `action`. A memory adds `state` and `episode_start` in, and `next_state` out.

    A skill policy also takes `skill`: its number, or for continuous skills its direction.
    """
    (rows,) = jax.export.symbolic_shape("batch")
    read = _spaces_read(agent)
    inputs = {"obs": jax.ShapeDtypeStruct((rows, read.obs_size), np.float32)}
    numbered = agent.skill_space and not agent.skill_space.dimensions
    if numbered:
        inputs["skill"] = jax.ShapeDtypeStruct((rows,), np.int32)
    elif agent.skill_space:
        inputs["skill"] = jax.ShapeDtypeStruct((rows, agent.skill_space.dimensions), np.float32)
    if agent.state_size:
        inputs["state"] = jax.ShapeDtypeStruct((rows, agent.state_size), np.float32)
        inputs["episode_start"] = jax.ShapeDtypeStruct((rows,), np.bool_)

    def act(params: Weights, *arrays: Array) -> object:
        given: dict[str, Any] = dict(zip(inputs, arrays, strict=True))
        memories, obs = agent.unpack(given.get("state")), read.split(given["obs"])
        first: Any = given.get("episode_start")
        action, memories, _ = agent.act(params, memories, obs, first, None, given.get("skill"))
        return action, agent.pack(memories)

    traced = jax.make_jaxpr(act)(params, *inputs.values())
    graph = Graph(rows_of="obs")
    arrays = [np.asarray(array) for array in jax.tree.leaves(params)]
    feeds = {name: name for name in inputs}
    if numbered:
        # NumPy's whole numbers have 64 bits, and JAX's 32.
        inputs["skill"] = jax.ShapeDtypeStruct((rows,), np.int64)
        # A look-up is the one way to fail in ONNX. It would count a negative index from the end.
        beyond, negative = np.int64(agent.skills), graph.op("Less", "skill", np.int64(0))
        index = graph.op("Where", negative, beyond, "skill")
        numbers = np.arange(agent.skills, dtype=np.int32)
        feeds["skill"] = graph.op("Gather", numbers, index, name="skill_in_range")
    results = graph.add(traced.jaxpr, traced.consts, [*arrays, *feeds.values()])
    outputs = dict(zip(("action", "next_state"), traced.out_avals, strict=False))
    for name, result in zip(outputs, results, strict=True):
        graph.op("Identity", result, name=name)
    model = helper.make_model_gen_version(
        _without_dead_ends(graph, inputs, outputs),
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name="mcpjax",
        producer_version=importlib.metadata.version("mcpjax"),
    )
    layout = [{"name": x.name, "start": read.columns(x).start, "size": x.size} for x in read.groups]
    metadata = {"spaces": dataclasses.asdict(read), "observation": layout} | (metadata or {})
    helper.set_model_props(model, {key: json.dumps(value) for key, value in metadata.items()})
    onnx.checker.check_model(model, full_check=True)
    return bytes(model.SerializeToString())


def describe(file: Path) -> str:
    """Return a line for each input and output of an exported file, with its shape."""
    model, lines = onnx.load(file), []
    (layout,) = (json.loads(x.value) for x in model.metadata_props if x.key == "observation")
    groups = {"obs": ": " + ", ".join(f"{group['name']} {group['size']}" for group in layout)}
    for kind, values in (("input", model.graph.input), ("output", model.graph.output)):
        for value in values:
            shape = ", ".join(str(x.dim_value or "batch") for x in value.type.tensor_type.shape.dim)
            lines.append(f"{kind:8}{value.name} [{shape}]{groups.get(value.name, '')}")
    return "\n".join(lines)


def _spaces_read(agent: Agent) -> Spaces:
    """Return the agent's spaces without the groups that `policy.observes` leaves out."""
    if not any(layer.policy.observes for layer in agent.layers):
        return agent.spaces
    read = {group.name for layer in agent.layers for group in layer.spaces.groups}
    groups = tuple(group for group in agent.spaces.groups if group.goal or group.name in read)
    return dataclasses.replace(agent.spaces, groups=groups)


def _without_dead_ends(
    graph: Graph, inputs: dict[str, Any], outputs: dict[str, Any]
) -> onnx.GraphProto:
    """The trace also computes what `act` does not need here, such as the standard deviation."""
    needed, nodes = set(outputs), []
    for node in reversed(graph.nodes):
        if node.output[0] in needed:
            needed.update(node.input)
            nodes.append(node)
    constants = [constant for constant in graph.constants if constant.name in needed]
    return helper.make_graph(nodes[::-1], "policy", _ports(inputs), _ports(outputs), constants)


def _ports(arrays: dict[str, Any]) -> list[onnx.ValueInfoProto]:
    return [
        helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(array.dtype), ["batch", *array.shape[1:]]
        )
        for name, array in arrays.items()
    ]
