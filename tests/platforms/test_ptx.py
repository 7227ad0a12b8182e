"""The very PTX that a card gets, run in an interpreter, beside MuJoCo C."""

from types import SimpleNamespace

import jax
import numpy as np
import pytest

from mcpjax.lanes import cuda
from tests.platforms import ptx
from tests.platforms.robots import CASES, assert_steps_as_mujoco

COUNTING = """
.visible .entry rows(.param .u64 rows_param_0) {
    .local .align 4 .b8 depot[8];
    ld.param.b64 %rd1, [rows_param_0];
    mul.wide.u32 %rd2, %tid.x, STRIDE;
    add.s64 %rd1, %rd1, %rd2;
    mov.b32 %r1, 0f3F800000;
    mov.b32 %r2, 0;
again:
    setp.ge.u32 %p1, %r2, %tid.x;
    @%p1 bra done;
    add.ftz.f32 %r1, %r1, %r1;
    add.s32 %r2, %r2, 1;
    bra.uni again;
done:
    st.global.b32 [%rd1], %r1;
    ret;
}"""


def test_each_thread_of_the_interpreter_takes_its_own_branches():
    ptx.launch(COUNTING.replace("STRIDE", "4"), [powers := np.zeros(4, "f")], 1, 4)
    assert powers.tolist() == [1, 2, 4, 8]


@pytest.mark.parametrize(("stride", "error"), [("8", "out of bounds"), ("2", "not aligned")])
def test_the_interpreter_refuses_a_bad_address(stride, error):
    with pytest.raises((IndexError, AssertionError), match=error):
        ptx.launch(COUNTING.replace("STRIDE", stride), [np.zeros(4, "f")], 1, 4)


def interpreted(row, kernel):
    code, outputs = cuda.ptx(kernel.program(1)), kernel._results(row)

    def run(rows):
        results = np.full((len(rows), *outputs.shape), np.nan, np.float32)
        arrays = np.array(rows), np.int32([len(rows)]), results
        ptx.launch(code, arrays, *cuda.launch_shape(len(rows)))
        assert not np.isnan(results).any()
        return results

    return jax.pure_callback(run, outputs, row, vmap_method="broadcast_all")


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_the_ptx_steps_as_mujoco_does(name, monkeypatch):
    monkeypatch.setattr("mcpjax.lanes.kernel._rows_p", SimpleNamespace(bind=interpreted))
    monkeypatch.setattr("mcpjax.lanes.kernel.has_accelerator", lambda: True)
    monkeypatch.setattr("mcpjax.physics.vector.engine._KERNELS", {})
    assert_steps_as_mujoco(name)
