"""What fails a run of the mutants."""

import collections

from .__main__ import problems


def test_one_small_fault_that_is_missed_fails_an_exact_mode():
    counts = collections.Counter({"past the limit": 300, "caught": 300, "below the limit": 20, "caught too": 20})
    counts["located"] = 300
    assert list(problems("exact", counts, is_whole=True)) == []
    counts["caught too"] = 19
    for group in ("exact", "large"):
        (problem,) = problems(group, counts, is_whole=True)
        assert problem == f"{group}: missed 1 of the faults that change a result by 0.0001 or more"
