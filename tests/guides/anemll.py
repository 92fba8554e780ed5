"""A small Llama with the files, signatures and arithmetic that ANEMLL gives one, and the same model in plain NumPy."""

from dataclasses import dataclass

import numpy as np

from samples.writer import Typed, Writer

STATE = "model_model_kv_cache_0"
_EPSILON = 1e-5


@dataclass(frozen=True)
class Anemll:
    layers: int = 2
    chunks: int = 2
    heads: int = 4
    groups: int = 2
    head_width: int = 16
    inner_width: int = 128
    vocabulary: int = 160
    output_parts: int = 10  # beyond nine, the names are out of alphabetical order
    context: int = 256
    batch: int = 4

    @property
    def width(self):
        return self.heads * self.head_width

    def weights(self):
        """By name, or by layer and name. A matrix is a palette's indices and tables, with a table for 8 rows."""
        random, width, inner = np.random.default_rng(0), self.width, self.inner_width

        def palette(rows, columns, bits=4):
            tables = random.permuted(np.tile(np.linspace(-2, 2, 2**bits), (rows // 8, 1)), axis=1) / columns**0.5
            return random.integers(2**bits, size=(rows, columns), dtype=np.uint8), tables.astype(np.float16)

        def gain():
            return random.uniform(0.8, 1.2, width).astype(np.float16)

        weights = {"embeddings": random.standard_normal((self.vocabulary, width)).astype(np.float16), "norm": gain()}
        weights["head"] = palette(self.vocabulary, width, bits=6)
        shapes = dict.fromkeys(["query", "mix"], (width, width)) | dict.fromkeys(["gate", "up"], (inner, width))
        shapes |= dict.fromkeys(["key", "value"], (self.groups * self.head_width, width)) | {"down": (width, inner)}
        for layer in range(self.layers):
            weights |= {(layer, name): palette(*shape) for name, shape in shapes.items()}
            weights |= {(layer, "first norm"): gain(), (layer, "second norm"): gain()}
        return weights

    def angles(self):
        """For each position, one for each pair."""
        return np.outer(np.arange(2 * self.context), np.geomspace(1, 1e-3, self.head_width // 2))

    def save(self, folder):
        weights = self.weights()
        self._save_embeddings(folder / "llama_embeddings.mlmodelc", weights["embeddings"])
        self._save_head(folder / "llama_lm_head_lut6.mlmodelc", *weights["head"])
        for number, layers in enumerate(np.array_split(range(self.layers), self.chunks), 1):
            path = folder / f"llama_FFN_PF_lut4_chunk_{number:02}of{self.chunks:02}.mlmodelc"
            self._save_chunk(path, weights, layers.tolist())
        return folder

    def _save_embeddings(self, path, table):
        w, shapes = Writer(), "dict<string, tensor<int32, [?]>>"
        one, many = [f'{{{{"input_ids", [1, {count}]}}}}' for count in (1, self.batch)]
        w.attributes = (
            f"[FlexibleShapeInformation = tuple<tuple<string, {shapes}>, tuple<string, dict<string, {shapes}>>>"
            f'((("DefaultShapes", {one}), ("EnumeratedShapes", {{{{"a", {one}}}, {{"b", {many}}}}})))] '
        )
        w.save(path, w.gather(table, indices=w.input("input_ids", (1, None), "int32"), name="hidden_states"))

    def _save_head(self, path, indices, tables):
        w = Writer()
        x = _as_picture(w, w.input("hidden_states", (1, 1, self.width)))
        parts = zip(np.split(indices, self.output_parts), np.split(tables, self.output_parts), strict=True)
        logits = [_as_rows(w, _conv(w, x, part), f"logits{number}") for number, part in enumerate(parts, 1)]
        w.save(path, *logits)

    def _save_chunk(self, path, weights, layers):
        w, functions = Writer(), []
        for name, count in (("infer", 1), ("prefill", self.batch)):
            w.inputs, w.lines = [], []
            text = w.text(_Chunk(self, w, weights, count).output(layers))
            functions += text.replace("func main", f"func {name}").splitlines()[2:-1]
        (w.save(path) / "model.mil").write_text("\n".join(["program(1.3)", "{", *functions, "}"]))

    def logits(self, tokens):
        """After each token, with no cache and no chunks."""
        weights, count = self.weights(), len(tokens)
        turns = np.exp(1j * self.angles()[:count])

        def linear(x, key):
            indices, tables = weights[key]
            return x @ np.take_along_axis(tables.repeat(8, axis=0), indices, axis=1).T

        def norm(x, key):
            return x / np.sqrt((x**2).mean(-1, keepdims=True) + _EPSILON) * weights[key]

        def heads(x, key):
            x = linear(x, key).reshape(count, -1, self.head_width).swapaxes(0, 1)
            return x.repeat(self.heads // len(x), axis=0)

        def turned(x):
            real, imaginary = np.split(x, 2, axis=-1)
            return (real + 1j * imaginary) * turns

        x = weights["embeddings"][tokens].astype(float)
        for layer in range(self.layers):
            normed = norm(x, (layer, "first norm"))
            query, key, value = (heads(normed, (layer, name)) for name in ("query", "key", "value"))
            shares = np.tril(np.exp((turned(query) @ turned(key).conj().swapaxes(1, 2)).real / self.head_width**0.5))
            x = x + linear(np.hstack(shares @ value / shares.sum(-1, keepdims=True)), (layer, "mix"))
            gate, up = (linear(norm(x, (layer, "second norm")), (layer, name)) for name in ("gate", "up"))
            x = x + linear(gate / (1 + np.exp(-gate)) * up, (layer, "down"))
        return linear(norm(x, "norm"), "head")


def _palette(w, weight, rank):
    indices, tables = weight
    shape, bits = (*indices.shape, 1, 1)[:rank], tables.shape[1].bit_length() - 1
    lut = tables.reshape(len(tables), *(1,) * (rank - 1), -1, 1)
    return w.constexpr_lut_to_dense(indices=Typed(indices.reshape(shape), f"uint{bits}"), lut=lut, result=shape)


def _conv(w, x, weight):
    return w.conv(x, weight=_palette(w, weight, 4))


def _as_picture(w, x):
    return w.expand_dims(w.transpose(x, perm=[0, 2, 1]), axes=[2])


def _as_rows(w, x, name=None):
    return w.transpose(w.squeeze(x, axes=[2]), perm=[0, 2, 1], name=name)


def _part(w, x, begin, end, name=None, axis=-1):
    is_cut = np.arange(x.rank) == axis % x.rank
    return w.slice_by_index(x, begin=is_cut * begin, end=is_cut * end, end_mask=~is_cut, name=name)


class _Chunk:
    """One function of a chunk: `infer` if it takes one token, and otherwise `prefill`."""

    def __init__(self, model, w, weights, count):
        self.model, self.w, self.weights, self.count = model, w, weights, count
        self.hidden = w.input("hidden_states", (1, count, model.width))
        self.mask = w.input("causal_mask", (1, 1, count, model.context))
        self.start, positions = w.input("current_pos", (1,), "int32"), w.input("position_ids", (count,), "int32")
        self.stop = w.add(self.start, count)
        self.state = w.input(STATE, (2 * model.layers, model.groups, model.context, model.head_width), state=True)
        indices = w.cast(self.start if count == 1 else positions, dtype="uint16")
        self.cos, self.sin = (self._angles(turn(np.tile(model.angles(), 2)), indices) for turn in (np.cos, np.sin))

    def _angles(self, table, indices):
        w = self.w
        rows = w.reshape(w.gather(table[None], indices=indices, axis=1), shape=[1, self.count, 1, -1])
        return _part(w, w.transpose(rows, perm=[0, 2, 1, 3]), 0, self.model.head_width // 2)

    def output(self, layers):
        w, x, last = self.w, self.hidden, self.model.layers - 1
        for layer in layers:
            x = w.add(x, self._attention(layer, _as_picture(w, self._norm(x, (layer, "first norm")))))
            if layer == last and self.count > 1:  # the cache is filled, and nothing more is wanted
                return _part(w, x, 0, 1, "output_hidden_states", axis=1)
            normed = _as_picture(w, self._norm(x, (layer, "second norm")))
            gate, up = (_conv(w, normed, self.weights[layer, name]) for name in ("gate", "up"))
            x = w.add(x, _as_rows(w, _conv(w, w.mul(w.silu(gate), up), self.weights[layer, "down"])))
        return w.identity(self._norm(x, "norm") if last in layers else x, name="output_hidden_states")

    def _norm(self, x, key):
        w = self.w
        mirrored = w.layer_norm(w.concat(values=[x, w.mul(x, -1.0)], axis=-1), axes=[-1], epsilon=_EPSILON)
        return w.mul(_part(w, mirrored, 0, x.shape[-1]), self.weights[key])

    def _heads(self, x, key):
        w, width = self.w, self.model.head_width
        x = _conv(w, x, self.weights[key])
        if self.count == 1:
            return w.reshape(x, shape=[1, -1, 1, width])
        return w.transpose(w.reshape(x, shape=[1, -1, width, self.count]), perm=[0, 1, 3, 2])

    def _turned(self, x):
        w, half = self.w, self.model.head_width // 2
        first, second = _part(w, x, 0, half), _part(w, x, half, 2 * half)
        real = w.sub(w.mul(first, self.cos), w.mul(second, self.sin))
        return w.concat(values=[real, w.add(w.mul(second, self.cos), w.mul(first, self.sin))], axis=-1)

    def _write(self, place, rows):
        w = self.w
        begin = w.concat(values=[[place], [0], self.start, [0]], axis=0)
        end = w.concat(values=[[place + 1], [0], self.stop, [0]], axis=0)
        old = w.read_state(input=self.state)
        new = w.slice_update(old, update=rows, begin=begin, end=end, end_mask=[False, True, False, True])
        w.write_state(input=self.state, data=new, results=0)

    def _read(self, place, heads_shape):
        w, model = self.w, self.model
        cache = w.squeeze(_part(w, w.read_state(input=self.state), place, place + 1, axis=0), axes=[0])
        tiled = w.tile(w.expand_dims(cache, axes=[1]), reps=[1, model.heads // model.groups, 1, 1])
        return w.reshape(tiled, shape=[*heads_shape, model.context, model.head_width])

    def _attention(self, layer, x):
        w, model = self.w, self.model
        query, key, value = (self._heads(x, (layer, name)) for name in ("query", "key", "value"))
        self._write(layer, self._turned(key))
        self._write(model.layers + layer, value)
        scores = w.matmul(self._turned(query), self._read(layer, [1, -1]), transpose_y=True)
        scores = w.add(w.mul(scores, model.head_width**-0.5), self.mask)
        powers = w.exp(w.sub(scores, w.reduce_max(scores, axes=[-1], keep_dims=True)))
        shares = w.real_div(powers, w.reduce_sum(powers, axes=[-1], keep_dims=True))
        if self.count == 1:
            mixed = w.matmul(shares, self._read(model.layers + layer, [1, -1]))
        else:  # as coremltools writes an einsum: with no batch axis
            mixed = w.matmul(w.reshape(shares, shape=shares.shape[1:]), self._read(model.layers + layer, [-1]))
            mixed = w.reshape(mixed, shape=[1, *mixed.shape])
        rows = w.reshape(w.transpose(mixed, perm=[0, 2, 1, 3]), shape=[1, self.count, model.width])
        return w.linear(rows, weight=_palette(w, self.weights[layer, "mix"], 2))
