"""Prints each answer beside its verdict, and counts the wrong ones."""

import shutil

import numpy as np

import mil2onnx
from tests.support import relative_error

# PyTorch has the same weights, but not the fp16 rounding of states, outputs and folded constants.
LIMIT = 2e-3


class Checks:
    def __init__(self):
        self.count, self.failed = 0, []

    def that(self, what, holds, answer):
        self.count += 1
        if not holds:
            self.failed.append(what)
        print(f"{'ok  ' if holds else 'FAIL'} {what}: {answer}", flush=True)

    def close(self, what, got, want, limit=LIMIT):
        error = relative_error(got, np.asarray(want))
        self.that(what, error <= limit, f"relative error {error:.1e} (limit {limit:.0e})")

    def same(self, what, got, want):
        self.that(what, got == want, repr(got) if got == want else f"{got!r}, but expected {want!r}")

    def in_int8(self, source, model, **options):
        """Converts with integer kernels, which must verify, and loads the result."""
        report = mil2onnx.convert(source, model, weights="int8", target="ort", **options)
        self.that(
            f"{source.name} verifies in int8", report.verified, " ".join([report.verdict.summary, *report.notes[:1]])
        )
        return mil2onnx.load(model)

    def stored_as(self, source, *kinds):
        """coremltools skips, with only a warning, a weight that it cannot compress."""
        stored = mil2onnx.inspect(source).to_json()["compression"]
        share = sum(size for name, size in stored.items() if all(kind in name for kind in kinds)) / sum(stored.values())
        self.that(f"{source.name} is mostly {' '.join(kinds)}", share > 0.5, stored)


def copy(source, folder, name=None):
    return shutil.copytree(source, folder / (name or source.name))
