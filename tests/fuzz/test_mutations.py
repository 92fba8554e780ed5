import random

import pytest

from tests.read.build import write

from .targets import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_a_damaged_input_is_read_or_refused(tmp_path, name):
    target, rng = TARGETS[name], random.Random(0)
    write(tmp_path, target.others)
    assert all(target.read(tmp_path, seed) for seed in target.seeds)
    accepted = [target.read(tmp_path, target.mutate(rng.choice(target.seeds), rng)) for _ in range(100)]
    assert any(accepted)
    assert name == "coremldata" or not all(accepted)  # what cannot be understood there is ignored
