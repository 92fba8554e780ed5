"""A loaded model, used as coremltools' MLModel is."""

import shutil
import tempfile
import weakref
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .. import compiler, read
from ..errors import UsageError
from ..mil.signature import Port, Signature
from ..mil.types import NUMPY, Array
from ..options import IO, Options, Precision, Target, Weights
from ..random_weights import fill_missing_weights
from ..runtime import providers
from ..runtime.feeds import as_input, prepare
from ..runtime.record import data_files, is_onnx, open_model
from ..runtime.session import Placement, Session
from .checking import PathLike

# Inputs and states by name -> outputs, and states by name.
_Engine = Callable[[dict[str, Any]], tuple[dict[str, Array], dict[str, Any]]]


class State:
    """What a model keeps between predictions. Any model that declares the same states can take it."""

    def __init__(self, ports: Sequence[Port]) -> None:
        self._ports: dict[str, Port] = {}
        self._values: dict[str, Any] = {}  # arrays, or the runtime's own buffers
        self._declare(ports)

    def _declare(self, ports: Sequence[Port]) -> None:
        for port in ports:
            known = self._ports.get(port.name)
            if known is None:
                self._values[port.name] = np.zeros(port.default_shape, NUMPY[port.type.dtype])
            elif known.type != port.type:
                array = self.read_state(port.name)
                if not port.type.admits(array.shape):
                    problem = f"the state '{port.name}' holds a {known.type}, and this model needs a {port.type}"
                    raise UsageError(problem, hint="use this model's own make_state()")
                self._values[port.name] = array.astype(NUMPY[port.type.dtype])
            self._ports[port.name] = port

    def _port(self, name: str) -> Port:
        if name not in self._ports:
            raise UsageError(f"there is no state '{name}'", hint=f"the states are: {', '.join(self._ports) or 'none'}")
        return self._ports[name]

    def read_state(self, name: str) -> Array:
        """A copy of one state."""
        return np.array(_as_array(self._values[self._port(name).name]))

    def write_state(self, name: str, value: Any) -> None:
        self._values[name] = np.array(as_input(self._port(name), value))


def _as_array(value: Any) -> Array:
    return value if isinstance(value, np.ndarray) else np.asarray(value.numpy())


class Model:
    """Made by `load`."""

    def __init__(self, signature: Signature, engine: _Engine, files: list[Path], session: Session | None) -> None:
        self._signature, self._engine, self._files, self._session = signature, engine, files, session

    def make_state(self) -> State:
        """A state of zeros."""
        return State(self._signature.states)

    def predict(self, inputs: Mapping[str, Any], state: State | None = None) -> dict[str, Any]:
        """Outputs by name. `state` is updated; without one, a stateful model starts from zeros each time."""
        outputs: dict[str, Any] = self._tensors(inputs, state)
        classifier = self._signature.classifier
        if classifier is not None:
            if classifier.label_output in outputs:
                outputs[classifier.label_output] = outputs[classifier.label_output].item(0)
            if classifier.probabilities_output in outputs:
                name = str(classifier.probabilities_output)
                outputs[name] = dict(zip(classifier.labels, outputs[name].ravel().tolist(), strict=False))
        return outputs

    def _tensors(self, inputs: Mapping[str, Any], state: State | None) -> dict[str, Array]:
        feeds = prepare(self._signature.inputs, inputs)
        state = state or self.make_state()
        state._declare(self._signature.states)
        outputs, states = self._engine(feeds | {port.name: state._values[port.name] for port in self._signature.states})
        state._values.update(states)
        return outputs

    def _placement(self, inputs: Mapping[str, Any]) -> Placement | None:
        """Where the nodes run, on a provider that can leave some to the CPU. It takes a profiled run of its own."""
        if self._session is None or self._session.provider.name == providers.CPU:
            return None
        session = Session(self._session.path, self._session.provider, profile=True)
        zeros = self.make_state()._values
        session.run(zeros | prepare(self._signature.inputs, {k: v for k, v in inputs.items() if k not in zeros}))
        return session.placement()


def _runtime_engine(session: Session, signature: Signature) -> _Engine:
    results = [port.result for port in signature.states]
    # Buffers cannot be bound for strings.
    in_place = bool(results) and all(port.type.dtype != "string" for port in (*signature.inputs, *signature.outputs))

    def run(feeds: dict[str, Any]) -> tuple[dict[str, Array], dict[str, Any]]:
        if in_place:
            outputs = session.step(feeds, results)
        else:
            outputs = session.run({name: _as_array(value) for name, value in feeds.items()})
        return outputs, {port.name: outputs.pop(port.result) for port in signature.states}

    return run


def load(
    path: PathLike,
    provider: str = "cpu",
    *,
    provider_options: Mapping[str, str] | None = None,
    threads: int | None = None,
    function: str | None = None,
    shape: Mapping[str, Sequence[int]] | None = None,
    weights_file: PathLike | None = None,
    random_weights: bool = False,
    weights: Weights = "compact",
    precision: Precision = "fp32",
    io: IO = "source",
    target: Target = "portable",
    optimize: bool = True,
) -> Model:
    """Load a converted model, or a source, which is converted on the way without verification.

    `provider="reference"` runs a source in the NumPy interpreter.
    """
    path, options = Path(path), Options(weights, precision, io, target, optimize)
    chosen = None if provider == "reference" else providers.find(provider, provider_options)
    if is_onnx(path):
        if chosen is None:
            raise UsageError(f"{path} is an ONNX model, and the reference interpreter runs MIL", hint="give the source")
        graph, record = open_model(path)
        if options != Options() or shape or function not in (None, record.function):
            raise UsageError(f"{path} is already converted, so conversion options cannot apply", hint="give the source")
        session = Session(path, chosen, threads=threads)
        files = [path, *(path.parent / name for name in data_files(graph))]
        return Model(record.signature, _runtime_engine(session, record.signature), files, session)

    program = read.load(path, weights_file=weights_file, allow_missing_weights=random_weights)
    fill_missing_weights(program)
    selected = compiler.select(program, function, shape)
    signature = Signature.of(selected)
    if chosen is None:
        from ..reference import run

        return Model(
            signature, lambda feeds: run(selected, {k: _as_array(v) for k, v in feeds.items()}), program.files, None
        )
    signature = signature.widened() if io == "fp32" else signature
    folder = Path(tempfile.mkdtemp(prefix="mil2onnx-"))
    try:
        models = {"model.onnx": selected}
        compiler.write_models(program, models, options, folder, "model.onnx.data")
        session = Session(folder / "model.onnx", chosen, threads=threads)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    model = Model(signature, _runtime_engine(session, signature), program.files, session)
    weakref.finalize(model, _discard, session, folder)
    return model


def _discard(session: Session, folder: Path) -> None:
    session.close()
    shutil.rmtree(folder, ignore_errors=True)
