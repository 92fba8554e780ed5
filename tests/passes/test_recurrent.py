import numpy as np
import pytest

from mil2onnx.mil.ir import Value
from mil2onnx.mil.types import TensorType

SIZE, STEPS = 4, 3


def lstm_cell(w, order="ifgo", squash="tanh", biases=4 * SIZE):
    """A step whose gates are cut from one sum, in this order."""
    weights = [w.const(values) for values in (w.normal(4 * SIZE, SIZE), w.normal(4 * SIZE, SIZE), w.normal(biases))]

    def step(x, h, c):
        total = w.add(w.linear(h, weight=weights[1]), w.linear(x, weight=weights[0], bias=weights[2]))
        gate = dict(zip(order, w.split(total, num_splits=4, axis=1, results=4), strict=True))
        c = w.add(w.mul(w.sigmoid(gate["f"]), c), w.mul(w.sigmoid(gate["i"]), w.tanh(gate["g"])))
        return w.mul(w.sigmoid(gate["o"]), w.op(squash, x=c)), c

    return step


def gru_cell(w):
    """A step with a layer for each gate, as coremltools writes PyTorch's GRU."""
    layers = [{"weight": w.const(w.normal(SIZE, SIZE)), "bias": w.const(w.normal(SIZE))} for _ in range(6)]

    def step(x, h):
        r, z = (w.sigmoid(w.add(w.linear(x, **layers[at]), w.linear(h, **layers[at + 1]))) for at in (0, 2))
        new = w.tanh(w.add(w.linear(x, **layers[4]), w.mul(r, w.linear(h, **layers[5]))))
        return (w.add(w.mul(w.sub(1.0, z), new), w.mul(z, h)),)

    return step


def unrolled(w, step, names):
    x, states, history = w.input("x", (STEPS, 2, SIZE)), [w.input(name, (2, SIZE)) for name in names], []
    for time in range(STEPS):
        states = step(w.gather(x, indices=time, axis=0), *states)
        history.append(states)
    return w.stack(values=[states[0] for states in history], axis=0), history


@pytest.mark.parametrize("order", ["ifgo", "gofi"])
def test_unrolled_lstm(w, optimised, order):
    sequence, history = unrolled(w, lstm_cell(w, order), "hc")
    counts = optimised(sequence, history[-1][1])
    assert (counts["lstm"], counts["sigmoid"]) == (1, 0)


def test_unrolled_gru(w, optimised):
    counts = optimised(unrolled(w, gru_cell(w), "h")[0])
    assert (counts["gru"], counts["sigmoid"]) == (1, 0)


def test_other_activation_is_not_an_lstm(w, optimised):
    assert optimised(unrolled(w, lstm_cell(w, squash="softsign"), "hc")[0])["lstm"] == 0


def test_steps_stay_when_every_cell_state_is_needed(w, optimised):
    sequence, history = unrolled(w, lstm_cell(w), "hc")
    assert optimised(sequence, *(states[1] for states in history))["lstm"] == 0


@pytest.mark.parametrize(("feeds_back", "layers"), [(False, 1), (True, STEPS)])
def test_single_step_ops_join_unless_one_feeds_the_next(w, optimised, feeds_back, layers):
    weights = {name: w.const(w.normal(4 * SIZE, SIZE)) for name in ("weight_ih", "weight_hh")}
    h, c, outputs = w.input("h", (2, SIZE)), w.input("c", (2, SIZE)), []
    for time in range(STEPS):
        x = w.relu(outputs[-1]) if feeds_back and outputs else w.input(f"x{time}", (1, 2, SIZE))
        y, h, c = w.lstm(x, initial_h=h, initial_c=c, **weights, results=3)
        outputs.append(y)
    assert optimised(*outputs, c)["lstm"] == layers


def loop(w, initial, trips, body):
    """for i in range(trips), with `body(i, *variables)` giving the next variables."""

    def variables(suffix):
        types = [TensorType("int32", (1,)), *(value.type for value in initial)]
        made = [Value(f"loop{at}_{suffix}", type) for at, type in enumerate(types)]
        return made, ", ".join(f"{value.type} {value.name}" for value in made)

    given = ", ".join(value.name for value in (w.const([0]), *initial))
    (results, declared), (tested, test_inputs), (inner, body_inputs) = map(variables, ("out", "test", "body"))
    w.lines.append(f"{declared} = while_loop(loop_vars = ({given})) ({test_inputs}) {{")
    goes_on = w.less(tested[0], trips)
    w.lines.append(f"}} -> ({goes_on.name}) ({body_inputs}) {{")
    following = [w.add(inner[0], 1), *body(*inner)]
    w.lines.append(f"}} -> ({', '.join(value.name for value in following)});")
    return results


@pytest.mark.parametrize(("frames", "rest", "layers"), [(STEPS, 0.0, 1), (None, 0.0, 1), (STEPS, 0.5, 0)])
def test_looped_gru_that_keeps_its_history(w, optimised, frames, rest, layers):
    x, step = w.input("x", (frames, 2, SIZE)), gru_cell(w)
    trips = w.const([frames]) if frames else w.slice_by_size(w.shape(x, like="int32"), begin=[0], size=[1])
    history = w.concat(values=[w.input("h", (1, 2, SIZE)), w.fill_like(ref_tensor=x, value=rest)], axis=0)

    def body(i, history):
        (h,) = step(*(w.squeeze(w.gather(source, indices=i, axis=0), axes=[0]) for source in (x, history)))
        return [w.scatter(data=history, indices=w.add(i, 1), updates=w.expand_dims(h, axes=[0]), mode="add")]

    counts = optimised(*loop(w, [history], trips, body))
    assert (counts["gru"], counts["while_loop"]) == (layers, 1 - layers)


@pytest.mark.parametrize(("trips", "backwards", "layers"), [(STEPS, False, 1), (2, False, 1), (STEPS, True, 0)])
def test_looped_lstm(w, optimised, trips, backwards, layers):
    x, step = w.input("x", (STEPS, 2, SIZE)), lstm_cell(w)

    def body(i, h, c):
        return step(w.squeeze(w.gather(x, indices=w.sub(STEPS - 1, i) if backwards else i, axis=0), axes=[0]), h, c)

    counts = optimised(*loop(w, [w.input(name, (2, SIZE)) for name in "hc"], np.array([trips]), body))
    assert (counts["lstm"], counts["while_loop"]) == (layers, 1 - layers)


@pytest.mark.parametrize("miss", ["another result", "a state that is not carried"])
def test_a_loop_that_does_more_than_a_cell_stays(w, optimised, miss):
    x, step = w.input("x", (STEPS, 2, SIZE)), lstm_cell(w)

    def body(i, h, c, total):
        new_h, new_c = step(w.squeeze(w.gather(x, indices=i, axis=0), axes=[0]), h, c)
        return (new_h, new_c, w.add(total, new_h)) if miss == "another result" else (new_h, new_h, new_c)

    counts = optimised(*loop(w, [w.input(name, (2, SIZE)) for name in ("h", "c", "total")], np.array([STEPS]), body))
    assert (counts["lstm"], counts["while_loop"]) == (0, 1)


@pytest.mark.parametrize(("order", "gathers"), [([0, 1], 0), ([1, 0], 1)])
def test_a_list_is_its_source_only_if_it_is_read_back_in_order(w, optimised, order, gathers):
    x, written, read = w.input("x", (2, SIZE)), w.const([0, 1]), w.const(order)
    element = f"list<tensor<fp32, [{SIZE}]>, ?>"
    w.lines += [
        f"{element} empty = make_list(init_length = int32(2), elem_shape = (int32({SIZE})));",
        f"{element} full = list_scatter(ls = empty, indices = {written.name}, value = x);",
        f"{x.type} y = list_gather(ls = full, indices = {read.name});",
    ]
    assert optimised(w.relu(Value("y", x.type)))["list_gather"] == gathers


def test_one_bias_may_serve_every_gate(w, optimised):
    sequence, history = unrolled(w, lstm_cell(w, biases=1), "hc")
    assert optimised(sequence, history[-1][1])["lstm"] == 1
