"""A loaded model and its state, used as coremltools' MLModel and MLState are."""

import itertools
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import RunError, UnsupportedError, UsageError
from ..mil.description import Classifier
from ..mil.signature import Port, Signature
from ..mil.types import NUMPY, Array
from ..options.types import Fit
from ..runtime.casting import cast_input
from ..runtime.columns import plain_outputs
from ..runtime.conversation import Conversation, checked_tokens
from ..runtime.feeds import as_input, prepare
from ..runtime.images import to_picture
from ..runtime.session import Placement, as_array
from .engines import Engine
from .pictures import image_of

if TYPE_CHECKING:
    import PIL.Image


class State:
    """What a model keeps between predictions. Any model that declares the same states can take it.

    Get one from `Model.make_state`. `copy.copy`, `copy.deepcopy` and `pickle` each give an independent one.
    """

    def __init__(self, ports: Sequence[Port]) -> None:
        self._ports: dict[str, Port] = {}
        self._values: dict[str, Any] = {}  # arrays, or the runtime's own buffers
        self._feeds(ports)

    def __getstate__(self) -> dict[str, Any]:
        return {"_ports": dict(self._ports), "_values": {name: self.read_state(name) for name in self._values}}

    def read_state(self, name: str) -> Array:
        """A copy of one state.

        Args:
            name: The state's name in the source.
        """
        port = self._port(name)
        return np.array(as_array(self._values[port.name]))

    def write_state(self, name: str, value: Any) -> None:
        """Set one state.

        Args:
            name: The state's name in the source.
            value: An array of the state's shape. It is copied, and cast to the state's type.
        """
        self._values[name] = np.array(as_input(self._port(name), value), order="C")

    def _port(self, name: str) -> Port:
        if name not in self._ports:
            raise UsageError(f"there is no state '{name}'", hint=f"the states are: {', '.join(self._ports) or 'none'}")
        return self._ports[name]

    def _feeds(self, ports: Sequence[Port]) -> dict[str, Any]:
        """The values that a model with these states takes. One that is new here starts as zeros."""
        for port in ports:
            earlier = self._ports.get(port.name)
            if earlier is None:
                self._values[port.name] = np.zeros(port.default_shape, NUMPY[port.type.dtype])
            elif earlier.type != port.type:
                array = self.read_state(port.name)
                if not port.type.admits(array.shape):
                    problem = f"the state '{port.name}' holds a {earlier.type}, and this model needs a {port.type}"
                    raise UsageError(problem, hint="use this model's own make_state()")
                self._values[port.name] = cast_input(array, port.type.dtype, port.name)
            self._ports[port.name] = port
        return {port.name: self._values[port.name] for port in ports}


def _with_examples(signature: Signature, feeds: Mapping[str, Array], states: dict[str, Any]) -> dict[str, Any]:
    """Every example of a batch starts from a state of one example, as a new one is."""
    examples = max((len(feeds[port.name]) for port in signature.inputs if port.takes_any_examples), default=1)
    for name in (port.name for port in signature.states if port.takes_any_examples):
        count = states[name].shape[0] if isinstance(states[name], np.ndarray) else states[name].shape()[0]
        if count not in (1, examples):
            problem = f"the state '{name}' has {count} examples, and the inputs have {examples}"
            raise UsageError(problem, hint="use one state for each batch, from make_state()")
        if count != examples:
            states[name] = np.repeat(as_array(states[name]), examples, axis=0)
    return states


def _is_one_step(signature: Signature, inputs: Mapping[str, Any]) -> bool:
    """Whether a NeuralNetwork is given its inputs as it declares them, with no sequence axis."""
    ports = [port for port in signature.inputs if port.name in inputs and port.feature.declared_rank is not None]
    return all(np.ndim(inputs[port.name]) == port.feature.declared_rank for port in ports)


def _classified(classifier: Classifier, arrays: Mapping[str, Array], *, as_lists: bool) -> dict[str, Any]:
    """The labels and the dictionaries of probabilities: those of one example, or else a list of each."""
    results: dict[str, list[Any]] = {}
    if (name := classifier.label_output) is not None and name in arrays:
        results[name] = arrays[name].ravel().tolist()
    if (name := classifier.probabilities_output) is not None and name in arrays:
        examples = arrays[name].reshape(-1, len(classifier.labels)).tolist()
        results[name] = [_by_label(classifier.labels, example) for example in examples]
    counts = set(map(len, results.values()))
    if len(counts) > 1:
        raise RunError("this model gives a label for its first example alone", hint="convert it again")
    return dict(results) if as_lists or counts != {1} else {name: only for name, (only,) in results.items()}


def _by_label(labels: Sequence[str | int], probabilities: list[float]) -> dict[str | int, float]:
    """A label that several classes have, as ImageNet's "crane", gets the highest of their probabilities."""
    by_label: dict[str | int, float] = {}
    for label, probability in zip(labels, probabilities, strict=False):
        by_label[label] = max(probability, by_label.get(label, probability))
    return by_label


class Model:
    """A model that is ready to predict. Get one from `load`."""

    signature: Signature
    """Its `inputs`, `outputs` and `states`. Each has a `name`, and a `type` with a `dtype` and a `shape`."""
    files: list[Path]
    """The files that it was loaded from."""

    def __init__(
        self, signature: Signature, engine: Engine, files: list[Path], converse: Callable[[], Conversation] | None
    ) -> None:
        self.signature = signature
        self.files = files
        self._engine, self._converse = engine, converse

    def make_state(self) -> State:
        """A state of zeros."""
        return State(self.signature.states)

    def predict(self, inputs: Mapping[str, Any], state: State | None = None, *, fit: Fit = "stretch") -> dict[str, Any]:
        """The outputs by name, as arrays.

        A classifier gives its label as a string or an integer, and its probabilities as a dictionary where the source
        declares one. With `batch`, or for several examples, each is a list with an entry for each example.
        A classical model gives a single number or string as that.

        Args:
            inputs: Arrays or numbers by name, which are cast to the declared types. An image input also takes a PIL
                image or the path of a picture, or a list of those for a batch. A classical model takes strings and
                dictionaries where its source does.
            state: From `make_state`. It is updated. Without one, a stateful model starts from zeros each time.
            fit: For a picture whose proportions the model does not allow. "crop" keeps its middle, and "pad" centres it
                on black.

        Raises:
            UsageError: An input is missing, unknown or of the wrong shape, or has a value that its type cannot hold.
            RunError: The model cannot run on these values.
        """
        arrays = self.predict_arrays(inputs, state, fit=fit)
        outputs = plain_outputs(self.signature, arrays)
        if _is_one_step(self.signature, inputs):
            for port in self.signature.outputs:
                if port.feature.declared_rank is not None and outputs[port.name].shape[:2] == (1, 1):
                    outputs[port.name] = outputs[port.name][0, 0]
        if classifier := self.signature.classifier:
            outputs |= _classified(classifier, arrays, as_lists=self.signature.is_batched)
        return outputs

    def predict_arrays(
        self, inputs: Mapping[str, Any], state: State | None = None, *, fit: Fit = "stretch"
    ) -> dict[str, Array]:
        """Like `predict`, but a classifier's label and probabilities stay arrays, as the ONNX model gives them.

        Args:
            inputs: As for `predict`.
            state: As for `predict`.
            fit: As for `predict`.
        """
        feeds = prepare(self.signature.inputs, inputs, fit)
        state = state or self.make_state()
        states = _with_examples(self.signature, feeds, state._feeds(self.signature.states))
        outputs, next_states = self._engine.run(feeds | states)
        state._values.update(next_states)
        return outputs

    def generate(
        self,
        prompt: Sequence[int],
        max_tokens: int | None = None,
        *,
        temperature: float = 0.0,
        seed: int | None = None,
        stop: Collection[int] = (),
    ) -> Iterator[int]:
        """A language model's next tokens, as they come, until its context is full. Each call is a new conversation.

        Args:
            prompt: Token ids.
            max_tokens: The most to give.
            temperature: At 0 each is the top token. Above that it is drawn from the softmax of the logits over this.
            seed: For those draws. Without one they differ each time.
            stop: Ids that end the text, such as the tokeniser's end token. The one that does is the last to be given.

        Raises:
            Error: The model is no language model, or the prompt or a setting cannot be used.
        """
        if self._converse is None:
            raise UnsupportedError(
                "this is not known to be a language model, whose inputs are tokens, masks, positions and a KV cache",
                hint="call predict() yourself. If an earlier release converted it, convert it again",
            )
        conversation = self._converse()
        tokens = checked_tokens(prompt, conversation.vocabulary)
        if len(tokens) > conversation.room:
            problem = f"the prompt has {len(tokens):,} tokens, and the model's context {conversation.context:,}"
            raise UsageError(problem, hint="shorten it, or export the model with a longer context")
        if not 0 <= temperature < math.inf or (max_tokens or 0) < 0:
            raise UsageError("`temperature` and `max_tokens` cannot be below 0", hint="leave them out for the defaults")
        random = np.random.default_rng(None if seed is None else seed % 2**64)
        return self._while_loaded(
            itertools.islice(conversation.continued(tokens, temperature, random, stop), max_tokens)
        )

    def _while_loaded(self, tokens: Iterator[int]) -> Iterator[int]:
        """It holds on to the model, whose temporary files go with it."""
        yield from tokens

    def to_image(self, name: str, array: Any) -> "PIL.Image.Image":
        """An image output as a PIL image: RGB, or mode L for grayscale, or mode F for grayscale of 16-bit floats.

        Args:
            name: The output's name. If the source does not declare it as an image, a warning says what is assumed.
            array: Its value from `predict`, or one example of a batch.
        """
        picture: PIL.Image.Image = to_picture(image_of(self.signature, name), np.asarray(array), name)
        return picture

    def placement(self, inputs: Mapping[str, Any]) -> Placement | None:
        """How many nodes the provider takes, and which it leaves to the CPU. None on the CPU and in the interpreter.

        Args:
            inputs: As for `predict`. The model is loaded again, and run on them with profiling.
        """
        zeros = self.make_state()._feeds(self.signature.states)
        feeds = prepare(self.signature.inputs, inputs)
        return self._engine.placement(feeds | _with_examples(self.signature, feeds, zeros))
