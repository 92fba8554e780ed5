import pytest

from mil2onnx.weights import algebra


@pytest.mark.parametrize("equation", ["bkhc,bchq->bkhq", "bchk,bkhq->bchq", "bhcq,bhck->bhkq"])
def test_einsum_becomes_matmul(w, optimised, equation):
    sizes = {"b": 2, "k": 3, "h": 4, "c": 5, "q": 6}
    x, y, result = ([sizes[label] for label in term] for term in equation.replace("->", ",").split(","))
    counts = optimised(w.einsum(values=[w.input("x", x), w.input("y", y)], equation=equation, result=result))
    assert (counts["matmul"], counts["einsum"]) == (1, 0)


@pytest.mark.parametrize("flip_x", [False, True])
@pytest.mark.parametrize("flip_y", [False, True])
def test_matmul_with_a_weight_becomes_linear_and_takes_its_bias(w, optimised, flip_x, flip_y):
    y = w.matmul(w.input("x", (2, 6, 6)), w.normal(6, 6), transpose_x=flip_x, transpose_y=flip_y)
    counts = optimised(w.add(y, w.normal(6)))
    assert (counts["linear"], counts["matmul"], counts["add"]) == (1, 0, 0)


def test_palette_and_outliers_are_one_convolution(w, optimised):
    x = w.input("x", (1, 8, 20))
    outliers = w.conv(x, weight=w.sparse(16, 8, 3, density=0.1), bias=w.normal(16), strides=[2])
    assert optimised(w.add(outliers, w.conv(x, weight=w.palette(16, 8, 3), strides=[2]))) == {"conv": 1}


def test_layers_that_differ_are_not_merged(w, optimised):
    x, other = w.input("x", (1, 8, 20)), w.input("other", (1, 8, 20))
    first = {"weight": w.palette(16, 8, 3), "pad_type": "same"}
    assert (
        optimised(w.add(w.conv(x, **first), w.conv(x, weight=w.normal(16, 8, 3), pad_type="same", dilations=[2])))[
            "conv"
        ]
        == 2
    )
    assert optimised(w.add(w.conv(x, **first), w.conv(other, weight=w.normal(16, 8, 3), pad_type="same")))["conv"] == 2


@pytest.mark.parametrize(("between", "layers"), [(None, 1), ("relu", 3)])
def test_adapter_merges_unless_something_lies_between_its_factors(w, optimised, between, layers):
    x = w.input("x", (30, 12))
    down = w.linear(x, weight=w.normal(2, 12), bias=w.normal(2))
    up = w.linear(w.op(between, x=down) if between else down, weight=w.normal(20, 2), bias=w.normal(20))
    assert optimised(w.add(w.linear(x, weight=w.palette(20, 12), bias=w.normal(20)), up))["linear"] == layers


def test_scale_folds_into_a_table_or_the_scales(w, optimised):
    x = w.input("x", (3, 32))
    assert optimised(w.real_div(w.linear(x, weight=w.palette(8, 32), bias=w.normal(8)), 3.0)) == {"linear": 1}
    assert optimised(w.sub(w.mul(w.linear(x, weight=w.quantized(8, 32, block=16)), w.normal(8)), 2.0)) == {"linear": 1}


def test_scale_that_would_expand_a_palette_stays(w, optimised):
    assert optimised(w.mul(w.linear(w.input("x", (3, 32)), weight=w.palette(8, 32)), w.normal(8)))["mul"] == 1


def test_constant_along_the_rows_is_not_a_bias(w, optimised):
    assert optimised(w.add(w.linear(w.input("x", (8, 8)), weight=w.normal(8, 8)), w.normal(8, 1)))["add"] == 1


def test_what_is_no_single_matrix_product_stays(w, optimised):
    x = w.input("x", (2, 3, 4))
    summed_twice = w.einsum(values=[x, w.input("y", (2, 3, 4))], equation="bij,bij->b")
    assert optimised(summed_twice, w.matmul(x, w.normal(2, 4, 5))) == {"einsum": 1, "matmul": 1}


@pytest.mark.parametrize("layer", ["linear", "layer_norm"])
def test_a_shift_that_rounds_is_no_bias(w, optimised, layer):
    """Adding 1.5 * 2**23 and taking it off again rounds to a whole number."""
    x = w.input("x", (3, 8))
    y = w.linear(x, weight=w.normal(8, 8), bias=w.normal(8)) if layer == "linear" else w.layer_norm(x, axes=[1])
    assert optimised(w.add(w.add(y, 1.5 * 2**23), -1.5 * 2**23))["add"] == 2


def test_layers_are_stacked_only_beside_a_state_and_on_one_value(w, optimised):
    x, other = w.input("x", (1, 8)), w.input("other", (1, 8))
    results = [w.linear(operand, weight=w.normal(6, 8), bias=w.normal(6)) for operand in (x, x, other)]
    assert optimised(*results)["linear"] == 3
    assert optimised(*results, w.read_state(input=w.input("s", (1,), state=True)))["linear"] == 2


def test_one_bias_may_serve_every_output_of_stacked_layers(w, optimised):
    x = w.input("x", (1, 8))
    results = [w.linear(x, weight=w.normal(6, 8), bias=w.normal(count)) for count in (1, 6)]
    assert optimised(*results, w.read_state(input=w.input("s", (1,), state=True)))["linear"] == 1


@pytest.mark.parametrize(("axis", "embeddings"), [(0, 1), (1, 0)])
def test_a_table_is_an_embedding_only_if_it_is_read_by_rows(w, optimised, monkeypatch, axis, embeddings):
    monkeypatch.setattr(algebra, "LARGE", 512)
    picked = w.gather(w.palette(16, 64), indices=w.input("at", (3,), "int32"), axis=axis)
    assert optimised(picked, at=[15, -2, 0])["embedding"] == embeddings
