"""The whole agent as an ONNX model: from raw observations to deterministic, bounded actions."""

import dataclasses
import importlib.metadata
import json
from typing import Any

import jax
import numpy as np
import onnx
from jaxtyping import Array
from onnx import helper

from mcpjax.agents.agent import Agent
from mcpjax.exporting.graph import Graph
from mcpjax.networks.module import Weights

OPSET = 18


def to_onnx(agent: Agent, params: Weights, metadata: dict[str, Any] | None = None) -> bytes:
    """`obs` to `action`. A memory adds `state` and `episode_start` in, and `next_state` out.

    A skill policy also takes `skill`: its number, or for continuous skills its direction.
    """
    (rows,) = jax.export.symbolic_shape("batch")
    inputs = {"obs": jax.ShapeDtypeStruct((rows, agent.spaces.obs_size), np.float32)}
    numbered = agent.skill_space and not agent.skill_space.dimensions
    if numbered:
        inputs["skill"] = jax.ShapeDtypeStruct((rows,), np.int32)
    elif agent.skill_space:
        inputs["skill"] = jax.ShapeDtypeStruct((rows, agent.skill_space.dimensions), np.float32)
    if (carry := agent.initial_carry(1)) is not None:
        inputs["state"] = jax.ShapeDtypeStruct((rows, *carry.shape[1:]), carry.dtype)
        inputs["episode_start"] = jax.ShapeDtypeStruct((rows,), np.bool_)

    def act(params: Weights, *arrays: Array) -> object:
        given: dict[str, Any] = dict(zip(inputs, arrays, strict=True))
        obs, state, first, skill = map(given.get, ("obs", "state", "episode_start", "skill"))
        return agent.act(params, state, obs, first, None, skill)[:2]  # type: ignore[arg-type]

    traced = jax.make_jaxpr(act)(params, *inputs.values())
    graph = Graph(rows_of="obs")
    arrays = [np.asarray(array) for array in jax.tree.leaves(params)]
    feeds = {name: name for name in inputs}
    if numbered:
        # NumPy's whole numbers have 64 bits, and JAX's 32.
        inputs["skill"] = jax.ShapeDtypeStruct((rows,), np.int64)
        feeds["skill"] = graph.op("Cast", "skill", to=onnx.TensorProto.INT32)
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
    metadata = {"spaces": dataclasses.asdict(agent.spaces)} | (metadata or {})
    helper.set_model_props(model, {key: json.dumps(value) for key, value in metadata.items()})
    onnx.checker.check_model(model, full_check=True)
    return bytes(model.SerializeToString())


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
