import ctypes
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mcpjax.lanes import functions
from mcpjax.lanes.control import break_unless_any, if_any, loop
from mcpjax.lanes.foreign import Address, each_lane
from mcpjax.lanes.kernel import Kernel
from mcpjax.lanes.memory import IndexList, Records, Shared, Table, Variable
from mcpjax.lanes.program import tracing
from mcpjax.lanes.values import Value, clip, floor, scalars, sqrt, where, widen


def over_rows(function, x):
    x = np.float32(x)
    kernel = Kernel(function, x[0])
    return jax.device_get(jax.jit(jax.vmap(kernel))(x))


def test_constants_fold_and_nothing_is_computed_twice():
    with tracing(4) as program:
        x, y = Value("%x"), Value("%y")
        first, second, third = np.eye(3)[[1, 0, 2]] @ scalars(x, y, 2.0)
        assert (first, second, third) == (y, x, 2.0)
        assert clip(x, -math.inf, math.inf) is x
        assert not program.instructions
        assert (x * y).name == (y * x).name
        assert program.instructions.count("fmul") == 1


def test_python_cannot_branch_on_a_traced_value():
    with tracing(4), pytest.raises(TypeError, match="where or if_any"):
        bool(Value("%x") < 1)


@pytest.mark.parametrize(
    ("ours", "numpys", "low", "high"),
    [
        (lambda x: functions.sin_cos(x)[0], np.sin, -300, 300),
        (lambda x: functions.sin_cos(x)[1], np.cos, -300, 300),
        (functions.tanh, np.tanh, -12, 12),
        (lambda x: functions.acute_angle(x, sqrt((1 - x) * (1 + x))), np.arcsin, 0, 1),
        (lambda x: functions.power(x, 5.0), lambda x: x**5, 0, 1),
        (lambda x: functions.power(x, 1.7), lambda x: x**1.7, 0, 1),
    ],
)
def test_functions_are_as_exact_as_float32(ours, numpys, low, high):
    x = np.linspace(low, high, 2001, dtype=np.float32)
    np.testing.assert_allclose(over_rows(ours, x), numpys(np.float64(x)), rtol=0, atol=6e-7)


def test_each_lane_leaves_a_loop_in_its_own_time():
    def halvings(x):
        state = Variable((x, 0.0))
        for _ in loop(100):
            left, count = state.get()
            break_unless_any(large := left >= 1)
            state.set((where(large, left / 2, left), count + where(large, 1.0, 0.0)))
        return state.get()[1]

    assert over_rows(halvings, [0.5, 1, 1000, np.nan, 7, np.inf]).tolist() == [0, 1, 10, 0, 3, 100]


def test_tables_records_and_lists_are_indexed_at_run_time():
    def sum_of_large_terms(x):
        terms = Table([(x, 1.0, 2), (x * x, 10.0, 0), (x, 1.0, 2), (-x, 100.0, 1)])
        kept, records, total = IndexList(4), Records(4, term=()), Variable(0.0)
        for i in loop(4):
            value, factor, index = terms[i]
            with if_any(large := value > 2):
                kept.append(i)
                records[i].term = where(large, value * factor + index.as_value(), 0.0)
        for i in kept:
            total.add(records[i].term)
        return total.get()

    assert over_rows(sum_of_large_terms, [0, 1.5, 3, -3]).tolist() == [0, 22.5, 100, 391]


@pytest.mark.parametrize("shape", [(), (1,), (0,), (37,), (3, 5, 11)])
def test_a_kernel_maps_pytrees_under_any_vmap(shape):
    kernel = Kernel(
        lambda a, b: {"dot": a @ b["v"], "same": b["v"]}, np.empty(3), {"v": np.empty(3)}
    )
    a, v = np.random.default_rng(0).normal(size=(*shape, 3)), jnp.array([1.0, 2.0, 3.0])
    for _ in shape:
        kernel = jax.vmap(kernel, (0, None))
    result = jax.jit(kernel)(a, {"v": v})
    np.testing.assert_allclose(result["dot"], a @ [1, 2, 3], atol=1e-6)
    np.testing.assert_array_equal(result["same"], np.broadcast_to(v, a.shape))


def test_each_lane_looks_up_a_row_of_its_own():
    def look_up(x):
        table = Table([(1, x * 2), (5, x * 3), (5, 0.25)])
        return Shared(np.arange(6).reshape(3, 2))[floor(x)], table[floor(x)]

    rows, (whole, traced) = over_rows(look_up, [0.5, 1.5, 2, -7, 1e20, 9, np.nan])
    assert rows.tolist() == [[0, 1], [2, 3], [4, 5], [0, 1], [0, 1], [4, 5], [0, 1]]
    assert whole.tolist() == [1, 5, 5, 1, 1, 5, 1]
    assert traced[:4].tolist() == [1, 4.5, 0.25, -14]


def test_float64_keeps_what_float32_rounds_away():
    def lost(x):
        kept = Records(1, precise=True, value=())
        kept[0].value = widen(x) + 1e9
        return (x + 1e9) - 1e9, Variable(kept[0].value, precise=True).get() - 1e9

    single, double = over_rows(lost, [1.0, 2.5])
    assert (single.tolist(), double.tolist()) == ([0, 0], [1, 2.5])


def test_a_c_function_is_called_for_the_chosen_lanes_alone():
    seen = []

    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(ctypes.c_double), ctypes.c_double)
    def square(out, x):
        seen.append(x)
        out[0] = x * x
        return 7

    def squares(x):
        result, room = Variable(0.0), Address.local(1)
        function = Address.of("test_square", ctypes.cast(square, ctypes.c_void_p).value, square)
        for lane in each_lane(x > 0):
            seven = function.call(room, lane.double(x))
            result.set(where(lane.only, room.load() + seven.as_value(), result.get()))
        return result.get()

    assert over_rows(squares, [3, -1, 2, -4]).tolist() == [16, 0, 11, 0]
    assert sorted(seen) == [2, 3]
