"""Writes NeuralNetwork models from dictionaries. `suites/messages.py` holds the field numbers to Apple's."""

import numpy as np

import mil2onnx
from mil2onnx.read import messages

ENGINES = ("reference", "cpu")
_ARRAY_TYPES = {"float32": 65568, "float64": 65600, "int32": 131104}
GRAY, RGB, BGR = 10, 20, 30


def layer(kind, inputs="x", outputs="y", /, **parameters):
    """Names are separated by spaces. An array among the parameters is stored as fp32 weights."""
    stored = {name: floats(value) if isinstance(value, np.ndarray) else value for name, value in parameters.items()}
    return {"name": f"to {outputs or kind}", "input": inputs.split(), "output": outputs.split(), kind: stored}


def floats(values):
    return {"floatValue": [np.asarray(values, "<f4").tobytes()]}


def constant(name, values):
    values = np.atleast_1d(np.asarray(values, np.float32))
    return layer("loadConstantND", "", name, shape=values.shape, data=values)


def array(*shape, dtype="float32", ranges=None, shapes=None, optional=False):
    type = {"shape": shape, "dataType": _ARRAY_TYPES[dtype]}
    if ranges:
        type["range"] = {"ranges": [{"low": low, "high": high} for low, high in ranges]}
    if shapes:
        type["enumerated"] = {"shapes": [{"values": values} for values in shapes]}
    return {"array": type, "isOptional": optional}


def image(height, width, colorspace=RGB, **flexibility):
    return {"image": {"height": height, "width": width, "colorSpace": colorspace, **flexibility}}


def description(inputs, outputs, **fields):
    """`outputs` may be only their names."""
    if isinstance(outputs, str):
        outputs = dict.fromkeys(outputs.split(), array())
    listed = {"inputs": inputs, "outputs": outputs}
    return {key: [{"name": name, "type": type} for name, type in listed[key].items()] for key in listed} | fields


def network(inputs, layers, outputs="y", *, exact=True, kind="neuralNetwork", described=None, **fields):
    """A `Model` message, as a dictionary."""
    mappings = {"arrayInputShapeMapping": int(exact), "imageInputShapeMapping": int(exact)}
    body = {"layers": layers, **mappings, **fields}
    return {"version": 4, "description": description(inputs, outputs, **described or {}), kind: body}


def encoded(model):
    return type(messages.decode("Model", b""))(**model).SerializeToString()


def saved(folder, model):
    path = folder / "model.mlmodel"
    path.write_bytes(encoded(model))
    return path


def check(path, inputs, expected, tolerance=2e-5):
    """Both engines must give these outputs, in these shapes."""
    for engine in ENGINES:
        outputs = mil2onnx.load(path, engine).predict(inputs)
        for name, want in expected.items():
            assert outputs[name].shape == np.shape(want), (engine, name)
            np.testing.assert_allclose(outputs[name], want, tolerance, tolerance, err_msg=f"{engine}: {name}")
