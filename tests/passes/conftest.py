import collections

import numpy as np
import pytest

import mil2onnx
from mil2onnx import passes, read, reference
from mil2onnx.mil.check import check_function
from mil2onnx.mil.types import NUMPY, is_float
from mil2onnx.options import Options
from samples.writer import Writer
from tests.support import check_sizes, relative_error


@pytest.fixture
def w():
    return Writer(dtype="fp32")


@pytest.fixture
def optimised(w, tmp_path):
    """Checks that every pass, and then ONNX Runtime, gives the source's values. Returns the op counts afterwards.

    Unknown sizes are 3, and inputs that are not given are drawn.
    """

    def check(*outputs, **given):
        function = read.load(w.save(tmp_path / "model", *outputs)).functions["main"]
        inputs = {}
        for value in function.body.inputs:
            shape = [3 if size is None else size for size in value.outline]
            drawn = w.random.standard_normal(shape) if is_float(value.dtype) else np.zeros(shape)
            inputs[value.name] = np.asarray(given.get(value.name, drawn), NUMPY[value.dtype])
        want, want_states = reference.run(function, inputs)

        def compare(stage, got, got_states):
            for name, values in (want | want_states).items():
                assert (got | got_states)[name].dtype == values.dtype, (stage, name)
                limit = 1e-3 if values.dtype == np.float16 else 1e-5
                assert relative_error((got | got_states)[name], values) < limit, (stage, name)

        for stage, after in passes.stages(function, Options()):
            check_function(after)
            check_sizes(after, inputs)
            compare(stage, *reference.run(after, inputs))
        model = mil2onnx.load(tmp_path / "model")
        state = model.make_state()
        for name in want_states:
            state.write_state(name, inputs.pop(name))
        compare("ONNX Runtime", model.predict(inputs, state), {name: state.read_state(name) for name in want_states})
        return collections.Counter(op.kind for op in after.body.walk())

    return check
