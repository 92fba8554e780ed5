"""A small decoder of the Llama family with seeded weights, in each of the ways that exporters write its parts."""

from dataclasses import dataclass

import numpy as np

from samples.writer import Writer
from tests.verification.models import ranges


@dataclass(frozen=True)
class Llama:
    """Its inputs are `tokens` and `mask`, and with a fixed window `positions` too. Its output is `logits`."""

    caches: str = "stacked"  # or "per layer", or "joint": one state for keys and values, with no batch axis
    # Or "scatter" or "blend", which need a fixed window. Or "concat", whose caches are plain inputs.
    write: str = "slice"
    window: str = "growing"  # the mask is as wide as the text so far. Or "fixed": as wide as the context
    rotary: str = "negated half"  # or a key of `_ROTARIES`
    angles: str = "computed"  # or "tables"
    count: int | None = None  # of tokens in a call
    groups: int = 2
    has_biases: bool = False
    has_key_norms: bool = False
    spells_out_softmax: bool = False
    scales_query: bool = False  # in place of the scores, where the softmax is spelled out
    sliding_window: int | None = None
    score_cap: float | None = None
    open_token: int | None = None  # one that sees every position, later ones too
    open_position: int | None = None  # likewise
    blind_position: int | None = None  # one that no token sees
    clearing_token: int | None = None  # as the first of a call, it empties the cache for later calls
    weights: str = "int4"  # or "palette", or "fp16"
    context: int = 256
    heads: int = 4
    head_width: int = 16
    layers: int = 2
    vocabulary: int = 96
    input_names: tuple[str, str] = ("tokens", "mask")

    def save(self, folder):
        w = Writer()
        network = Network(self, w)
        return w.save(folder / "llama.mlmodelc", network.logits(), *network.presents)

    def inputs(self, tokens, start=0):
        positions = np.arange(start, start + len(tokens), dtype=np.int32)
        is_fixed = self.window == "fixed"
        is_seen = np.arange(self.context if is_fixed else start + len(tokens)) <= positions[:, None]
        mask = np.where(is_seen, 0, -np.inf).astype(np.float16)[None, None]
        inputs = dict(zip(self.input_names, (np.array([tokens], np.int32), mask), strict=True))
        if self.write == "blend":
            inputs["update"] = np.float16(np.arange(self.context) == start).reshape(1, 1, -1, 1)
        return inputs | ({"positions": positions} if is_fixed else {})


# One for each way of calling a decoder, or of keeping its KV cache.
RECIPES = {
    "slices": Llama(context=64),
    "concatenation": Llama(write="concat", context=64),
    "one-hot blend": Llama(write="blend", window="fixed", count=1, caches="joint", angles="tables", context=64),
    "blend for each layer": Llama(write="blend", window="fixed", count=1, caches="per layer", context=64),
    "sliding window": Llama(sliding_window=5, context=64),
    "one token": Llama(count=1, context=64),
    "four tokens": Llama(count=4, window="fixed", context=64),
    "as many tokens as a head is wide": Llama(count=16, window="fixed", angles="tables", context=64),
}


def _part(w, x, begin, end, step=1):
    """x[..., begin:end:step]"""
    others = x.rank - 1
    return w.slice_by_index(
        x,
        begin=[0] * others + [begin],
        end=[0] * others + [end],
        stride=[1] * others + [step],
        end_mask=[True] * others + [False],
    )


def _negated_half(w, x, cos, sin):
    width = x.shape[-1]
    turned = w.concat(values=[w.mul(_part(w, x, width // 2, width), -1.0), _part(w, x, 0, width // 2)], axis=-1)
    return w.add(w.mul(x, cos), w.mul(turned, sin))


def _turned_pair(w, first, second, cos, sin):
    cos, sin = (_part(w, table, 0, first.shape[-1]) for table in (cos, sin))
    return [w.sub(w.mul(first, cos), w.mul(second, sin)), w.add(w.mul(second, cos), w.mul(first, sin))]


def _halves(w, x, cos, sin):
    return w.concat(values=_turned_pair(w, *w.split(x, num_splits=2, axis=-1, results=2), cos, sin), axis=-1)


def _neighbours(w, x, cos, sin):
    width = x.shape[-1]
    pairs = w.stack(values=_turned_pair(w, _part(w, x, 0, width, 2), _part(w, x, 1, width, 2), cos, sin), axis=-1)
    return w.reshape(pairs, shape=[size or -1 for size in x.shape])


def _partial(w, x, cos, sin):
    turned, rest = w.split(x, num_splits=2, axis=-1, results=2)
    return w.concat(values=[_halves(w, turned, cos, sin), rest], axis=-1)


_ROTARIES = {"negated half": _negated_half, "halves": _halves, "neighbours": _neighbours, "partial": _partial}
ROTARIES = list(_ROTARIES)


class Network:
    def __init__(self, llama, w):
        self.llama, self.w = llama, w
        count, context, is_fixed = llama.count, llama.context, llama.window == "fixed"
        tokens_name, mask_name = llama.input_names
        self.tokens = w.input(tokens_name, (1, count), "int32")
        self.mask = w.input(mask_name, (1, 1, count, context if is_fixed else None))
        counts, first = [count or 1, count or context], context if is_fixed else 1
        shapes = {
            tokens_name: ([1, counts[0]], [[1, 1], counts]),
            mask_name: ([1, 1, counts[0], max(first, counts[0])], [[1, 1], [1, 1], counts, [first, context]]),
        }
        new = w.slice_by_size(w.shape(self.tokens, like="int32"), begin=[1], size=[1])
        if is_fixed:
            self.positions, shapes["positions"] = w.input("positions", (count,), "int32"), ([counts[0]], [counts])
            self.start = w.slice_by_size(self.positions, begin=[0], size=[1])
            self.stop = w.add(self.start, new)
        else:
            self.stop = w.slice_by_size(w.shape(self.mask, like="int32"), begin=[3], size=[1])
            self.start = w.sub(self.stop, new)
            self.positions = self._range(self.start, count)
        if llama.write == "blend":
            self.update = w.input("update", (1, 1, context, 1))
        for name in (f"{role}{layer}" for layer in range(llama.layers) for role in ("keys", "values")):
            if llama.write == "concat":
                sizes = [[1, 1], [llama.groups] * 2, [0, context - 1], [llama.head_width] * 2]
                shapes[name] = ([least for least, _ in sizes], sizes)
        if count is None or not is_fixed:
            w.attributes = ranges(**shapes)
        if llama.sliding_window:
            oldest = w.expand_dims(w.sub(self.positions, llama.sliding_window), axes=[1])
            is_old = w.less(self._range([0], None), oldest)
            self.mask = w.select(cond=is_old, a=-np.inf, b=self.mask)
        if llama.blind_position is not None:
            self.mask = w.select(cond=w.equal(self._range([0], None), llama.blind_position), a=-np.inf, b=self.mask)
        if llama.open_token is not None:
            is_open = w.equal(w.reshape(self.tokens, shape=[-1, 1]), llama.open_token)
            self.mask = w.select(cond=is_open, a=0.0, b=self.mask)
        if llama.open_position is not None:
            is_open = w.equal(w.expand_dims(self.positions, axes=[1]), llama.open_position)
            self.mask = w.select(cond=is_open, a=0.0, b=self.mask)
        self.cos, self.sin = self._angles()
        self.states, self.presents = {}, []

    def _range(self, start, count):
        w = self.w
        return w.range_1d(start=w.squeeze(start), end=w.squeeze(self.stop), step=1, like="int32", result=(count,))

    def _angles(self):
        w, llama = self.w, self.llama
        speeds = np.geomspace(1, 1e-3, llama.head_width // 2)
        if llama.angles == "tables":
            angles = np.tile(np.outer(np.arange(llama.context), speeds), 2)
            return [w.gather(turn(angles), indices=self.positions, axis=0) for turn in (np.cos, np.sin)]
        angles = w.matmul(w.expand_dims(w.cast(self.positions, dtype="fp16"), axes=[1]), speeds[None])
        doubled = w.expand_dims(w.concat(values=[angles, angles], axis=-1), axes=[0, 1])
        return w.cos(doubled), w.sin(doubled)

    def logits(self):
        w, llama = self.w, self.llama
        width = llama.heads * llama.head_width
        x = w.gather(w.normal(llama.vocabulary, width, scale=1), indices=self.tokens, axis=0)
        for layer in range(llama.layers):
            x = w.add(x, self._linear(self._attention(layer, self._norm(x)), width))
            normed = self._norm(x)
            gate, up = (self._linear(normed, 2 * width) for _ in range(2))
            x = w.add(x, self._linear(w.mul(w.silu(gate), up), width))
        return w.linear(self._norm(x), weight=w.normal(llama.vocabulary, width, scale=3 / width**0.5), name="logits")

    def _norm(self, x):
        w = self.w
        mean = w.reduce_mean(w.mul(x, x), axes=[-1], keep_dims=True)
        return w.mul(w.mul(x, w.rsqrt(w.add(mean, 1e-5))), 1 + w.normal(x.shape[-1]))

    def _linear(self, x, outputs, has_bias=False):
        w, shape = self.w, (outputs, x.shape[-1])
        weight = {
            "int4": lambda: w.quantized(*shape, dtype="int4", block=32),
            "palette": lambda: w.palette(*shape, groups=outputs // 8),
            "fp16": lambda: w.normal(*shape),
        }[self.llama.weights]()
        return w.linear(x, weight=weight, bias=w.normal(outputs) if has_bias else None)

    def _heads(self, x, count, is_turned):
        w, llama = self.w, self.llama
        x = w.reshape(
            self._linear(x, count * llama.head_width, llama.has_biases),
            shape=[1, llama.count or -1, count, llama.head_width],
        )
        x = w.transpose(self._norm(x) if is_turned and llama.has_key_norms else x, perm=[0, 2, 1, 3])
        return _ROTARIES[llama.rotary](w, x, self.cos, self.sin) if is_turned else x

    def _attention(self, layer, x):
        w, llama = self.w, self.llama
        query = self._heads(x, llama.heads, is_turned=True)
        keys = self._repeated(self._remembered("keys", layer, self._heads(x, llama.groups, is_turned=True)))
        values = self._repeated(self._remembered("values", layer, self._heads(x, llama.groups, is_turned=False)))
        if llama.spells_out_softmax or llama.score_cap:
            scale, keys = llama.head_width**-0.5, w.transpose(keys, perm=[0, 1, 3, 2])
            scores = w.matmul(w.mul(query, scale), keys) if llama.scales_query else w.mul(w.matmul(query, keys), scale)
            if llama.score_cap:
                scores = w.mul(w.tanh(w.real_div(scores, llama.score_cap)), llama.score_cap)
            scores = w.add(scores, self.mask)
            powers = w.exp(w.sub(scores, w.reduce_max(scores, axes=[-1], keep_dims=True)))
            mixed = w.matmul(w.real_div(powers, w.reduce_sum(powers, axes=[-1], keep_dims=True)), values)
        else:
            mixed = w.scaled_dot_product_attention(query=query, key=keys, value=values, attn_mask=self.mask)
        return w.reshape(w.transpose(mixed, perm=[0, 2, 1, 3]), shape=[1, -1, llama.heads * llama.head_width])

    def _repeated(self, cache):
        w, llama = self.w, self.llama
        if llama.groups == llama.heads and cache.rank == 4:
            return cache
        counts = [1] * (cache.rank - 2) + [llama.heads // llama.groups, 1, 1]
        tiled = w.tile(w.expand_dims(cache, axes=[-3]), reps=counts)
        return w.reshape(tiled, shape=[1, llama.heads, -1, llama.head_width])

    def _state(self, role, layer):
        """The state, and the layer's place in it."""
        llama = self.llama
        one = (1, llama.groups, llama.context, llama.head_width)
        name, shape, place = {
            "stacked": (role, (llama.layers, *one), layer),
            "per layer": (f"{role}{layer}", one, None),
            "joint": ("cache", (2 * llama.layers, *one[1:]), layer + llama.layers * (role == "values")),
        }[llama.caches]
        if name not in self.states:
            self.states[name] = self.w.input(name, shape, state=True)
        return self.states[name], place

    def _remembered(self, role, layer, rows):
        w, llama = self.w, self.llama
        if llama.write == "concat":
            past = w.input(f"{role}{layer}", (1, llama.groups, None, llama.head_width))
            self.presents.append(w.concat(values=[past, rows], axis=-2, name=f"next_{role}{layer}"))
            return self.presents[-1]
        state, place = self._state(role, layer)
        rank, is_squeezed = state.rank, llama.caches == "stacked"

        def region(first=None, stop=None):
            """The layer's part, between these positions."""
            return {
                "begin": w.concat(values=[[place or 0] + [0] * (rank - 3), first or [0], [0]], axis=0),
                "end": w.concat(values=[[(place or 0) + 1] + [0] * (rank - 3), stop or [0], [0]], axis=0),
                "end_mask": [place is None] + [True] * (rank - 3) + [stop is None, True],
                "squeeze_mask": [is_squeezed] + [False] * (rank - 1),
            }

        def read(stop=None):
            shape = (1, llama.groups, llama.context if stop is None else None, llama.head_width)
            return w.slice_by_index(w.read_state(input=state), **region(stop=stop), result=shape)

        if llama.write == "scatter":
            column = w.reshape(self.positions, shape=[1, 1, -1, 1])
            indices = w.tile(column, reps=[1, llama.groups, 1, llama.head_width])
            rows, where = (
                w.scatter_along_axis(data=read(), indices=indices, updates=rows, axis=2, mode="update"),
                region(),
            )
        elif llama.write == "blend":
            rows, where = w.add(w.mul(read(), w.sub(1.0, self.update)), w.mul(rows, self.update)), region()
        else:
            where = region(self.start, self.stop)
        w.write_state(input=state, data=w.slice_update(w.read_state(input=state), update=rows, **where), results=0)
        seen = read(self.stop if llama.window == "growing" else None)
        if llama.clearing_token is not None and layer == llama.layers - 1:
            clears = w.equal(w.slice_by_size(self.tokens, begin=[0, 0], size=[1, 1]), llama.clearing_token)
            w.write_state(input=state, data=w.select(cond=clears, a=0.0, b=w.read_state(input=state)), results=0)
        return w.squeeze(seen, axes=[0]) if llama.caches == "joint" else seen
