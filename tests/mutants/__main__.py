"""python -m tests.mutants [--per-kind N] [--seeds N] [--seed N] [--only TEXT]"""

import argparse
import collections
import sys
import tempfile
import threading
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

import mil2onnx

from ..support import SAMPLES, SHARED
from .faults import planted, sites

# A fault changes a result if it moves an output by more than this: 20 times less than the stated limit, and the
# least that stands clear of the rounding in a deep fp32 model.
CHANGE = 1e-4
ENDLESS_SECONDS = 10  # these models run in milliseconds
LEAST_FAULTS, LEAST_CAUGHT, LEAST_LOCATED = 200, 0.98, 0.90
CORPUS = SHARED / "corpus" / "models"
# Without the corpus, the few samples take more faults each, so that the shares rest on enough faults.
PER_KIND = 2 if CORPUS.is_dir() else 6


def sources():
    """One form of each corpus model, and the samples."""
    published = {folder.name: min(folder.glob("*.ml*")) for folder in sorted(CORPUS.glob("*/"))}
    return published | {path.stem: path for path in sorted(SAMPLES.glob("*.mlmodelc"))}


def session(model):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def witnesses(source, path):
    """Inputs that decide whether a fault changes a result. The verifier under test sees none of them."""
    feeds = [inputs for inputs, _ in mil2onnx.verify(source, path, seed=1000).verdict.cases]
    recorded = source.parent / "inputs.npz"
    if recorded.exists():
        with np.load(recorded) as real:
            feeds.append({name: real[name].astype(array.dtype) for name, array in feeds[0].items()})
    return feeds


def change(mutant, feeds, before):
    """The largest relative change of an output, or None if the mutant does not load or loops without end."""
    try:
        loaded = session(mutant)
    except Exception:
        return None
    largest = 0.0
    for inputs, wanted in zip(feeds, before, strict=True):
        options = onnxruntime.RunOptions()
        watchdog = threading.Timer(ENDLESS_SECONDS, setattr, (options, "terminate", True))
        watchdog.start()
        try:
            outputs = loaded.run(None, inputs, options)
        except Exception:
            return None if options.terminate else np.inf
        finally:
            watchdog.cancel()
        for got, want in zip(outputs, wanted, strict=True):
            if got.shape != want.shape or (want.dtype.kind != "f" and (got != want).any()):
                return np.inf
            if want.dtype.kind == "f":
                # One step in an fp16 output can come from a change far smaller than that step.
                step = np.spacing(np.abs(want)) if want.dtype == np.float16 else 0
                gap = np.maximum(np.abs(got.astype(np.float64) - want) - step, 0)
                error = np.linalg.norm(gap) / max(np.linalg.norm(want.astype(np.float64)), 1e-30)
                largest = max(largest, np.inf if np.isnan(error) else error)
    return largest


def plant_faults(name, source, optimize, per_kind, random, folder, counts):
    path, mutated = folder / "model.onnx", folder / "mutant.onnx"
    mil2onnx.convert(source, path, optimize=optimize, verify=False, single_file=True)
    model, feeds = onnx.load(path), witnesses(source, path)
    original = session(model)
    before = [original.run(None, inputs) for inputs in feeds]
    listed, made = list(sites(model)), collections.Counter()
    for index in random.permutation(len(listed)):
        site = listed[index]
        mutant = made[site.kind] < per_kind and planted(model, site, random)
        moved = change(mutant, feeds, before) if mutant else None
        if moved is None:
            continue
        made[site.kind] += 1
        counts[site.kind]["planted"] += 1
        if moved <= CHANGE:
            continue
        onnx.save(mutant, mutated)
        verdict = mil2onnx.verify(source, mutated).verdict
        named = verdict.fault and verdict.fault.name
        counts[site.kind].update(changing=1, caught=not verdict.verified, located=site.belongs_to(named))
        counts[site.kind]["below the limit"] += moved <= verdict.limit
        if not site.belongs_to(named):
            what = "missed" if verdict.verified else f"blamed on {named or verdict.cause}"
            print(f"{what}: {name}{'' if optimize else ' (no passes)'}: {site.label}, change {moved:.1e}", flush=True)


def false_alarms(models, seeds, folder):
    failures = 0
    for name, source in models.items():
        mil2onnx.convert(source, folder / "model.onnx", verify=False)
        for seed in range(seeds):
            verdict = mil2onnx.verify(source, folder / "model.onnx", seed=seed).verdict
            if not verdict.verified:
                failures += 1
                print(f"false alarm: {name}, seed {seed}: {verdict.summary}", flush=True)
    print(f"{len(models)} correct models, {seeds} seeds each: {failures} failures")
    return failures


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.mutants")
    parser.add_argument("--per-kind", type=int, default=PER_KIND, help="faults of each kind in each conversion")
    parser.add_argument("--seeds", type=int, default=20, help="for verifying the correct models")
    parser.add_argument("--seed", type=int, default=0, help="for choosing the faults")
    parser.add_argument("--only", default="", help="models whose name has this text")
    arguments = parser.parse_args()
    if not CORPUS.is_dir():
        print(f"{CORPUS} is not here, so the faults go into the samples alone")
    models = {name: source for name, source in sources().items() if arguments.only in name}
    random, counts = np.random.default_rng(arguments.seed), collections.defaultdict(collections.Counter)
    with tempfile.TemporaryDirectory() as folder, np.errstate(all="ignore"):
        for name, source in models.items():
            for optimize in (True, False):
                plant_faults(name, source, optimize, arguments.per_kind, random, Path(folder), counts)
        failures = false_alarms(models, arguments.seeds, Path(folder))
    total = sum(counts.values(), collections.Counter())
    columns = ("planted", "changing", "below the limit", "caught", "located")
    print(f"| Fault | {' | '.join(columns)} |\n|---|{'---:|' * len(columns)}")
    for kind, row in [*sorted(counts.items()), ("all", total)]:
        print(f"| {kind} | {' | '.join(str(int(row[column])) for column in columns)} |")
    caught, located = total["caught"] / max(total["changing"], 1), total["located"] / max(total["caught"], 1)
    print(f"caught {caught:.1%} (at least {LEAST_CAUGHT:.0%}), located {located:.1%} (at least {LEAST_LOCATED:.0%})")
    if total["changing"] < LEAST_FAULTS:
        print(f"too few faults change a result: {total['changing']}, not {LEAST_FAULTS}")
    return bool(failures or total["changing"] < LEAST_FAULTS or caught < LEAST_CAUGHT or located < LEAST_LOCATED)


if __name__ == "__main__":
    sys.exit(main())
