import pytest


def capped(w, x, cap=0.5, first=-1.0, shift=0.0):
    negated = w.linear_activation(x, alpha=first, beta=shift)
    return w.linear_activation(w.threshold(negated, alpha=-cap), alpha=-1.0, beta=0.0)


@pytest.mark.parametrize("cap", [0.5, -0.5])
def test_a_capped_relu_becomes_one_clip(w, optimised, cap):
    assert optimised(capped(w, w.relu(w.relu(w.input("x", (4, 6)))), cap)) == {"clip": 1}


def test_a_cap_alone_keeps_negative_numbers(w, optimised):
    assert optimised(capped(w, w.input("x", (4, 6)))) == {"clip": 1}


@pytest.mark.parametrize("changes", [{"first": -2.0}, {"shift": 0.25}])
def test_another_scale_or_a_shift_is_no_cap(w, optimised, changes):
    assert "clip" not in optimised(capped(w, w.relu(w.input("x", (4, 6))), **changes))


@pytest.mark.parametrize(("low", "relus"), [(0.0, 0), (-0.5, 1)])
def test_a_relu_after_a_clip_stays_only_if_it_does_something(w, optimised, low, relus):
    assert optimised(w.relu(w.clip(w.input("x", (4, 6)), alpha=low, beta=1.0)))["relu"] == relus


def test_an_identity_goes(w, optimised):
    assert optimised(w.linear_activation(w.tanh(w.input("x", (4, 6))), alpha=1.0, beta=0.0)) == {"tanh": 1}


def test_a_shift_is_no_identity(w, optimised):
    assert optimised(w.linear_activation(w.input("x", (4, 6)), alpha=1.0, beta=0.5)) == {"linear_activation": 1}


def test_a_relu_that_is_also_returned_stays_before_its_clip(w, optimised):
    relu = w.relu(w.input("x", (4, 6)))
    assert optimised(relu, w.clip(relu, alpha=-1.0, beta=0.5)) == {"relu": 1, "clip": 1}
