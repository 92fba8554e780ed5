"""python -m tests.mutants [--group NAME] [--per-kind N] [--seeds N] [--seed N] [--only TEXT]"""

import argparse
import collections
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

import mil2onnx

from ..support import SAMPLES, SHARED
from . import large
from .faults import planted, sites
from .witnesses import errors, session, witnesses

# In an exact mode, a fault changes a result if it moves an output by more than this: 20 times less than the stated
# limit, and the least that stands clear of the rounding in a deep fp32 model.
CHANGE = 1e-4
LEAST_CAUGHT, LEAST_LOCATED = 0.98, 0.90
ENDLESS = 1000  # a mutant that takes this many times as long as its model, or ten seconds, loops for ever
CORPUS = SHARED / "corpus" / "models"
# Without the corpus, the few samples take more faults each, so that the shares rest on enough faults.
PER_KIND = 2 if CORPUS.is_dir() else 6
COLUMNS = ("planted", "past the limit", "caught", "below the limit", "caught too", "located")


@dataclass(frozen=True)
class Group:
    conversions: tuple[dict, ...]
    least_faults: int  # past the limit
    is_large: bool = False


GROUPS = {
    "exact": Group(({}, {"optimize": False}), 200),
    "int8": Group(({"weights": "int8", "target": "ort"},), 50),
    "qdq": Group(({"weights": "qdq"},), 50),
    "fp16": Group(({"precision": "fp16"},), 50),
    "large": Group(({},), 12, is_large=True),
}


def is_lossy(options):
    return "weights" in options or "precision" in options


def sources(group, folder):
    """One form of each corpus model, and the samples. Or the large ones."""
    if group.is_large:
        return {"large encoder": large.encoder(folder), "large decoder": large.decoder(folder)}
    published = {place.name: min(place.glob("*.ml*")) for place in sorted(CORPUS.glob("*/"))}
    return published | {path.stem: path for path in sorted(SAMPLES.glob("*.mlmodelc"))}


def converted(source, path, **options):
    report = mil2onnx.convert(source, path, verify=False, single_file=True, **options)
    return onnx.load(path), report.signature


def plant_faults(name, source, options, per_kind, random, folder, counts):
    """Returns whether the unchanged model raised a false alarm."""
    path, mutated = folder / "model.onnx", folder / "mutant.onnx"
    exact, signature = converted(source, path)
    feeds = witnesses(source, exact, signature, random)
    loaded, started = session(exact), time.perf_counter()
    wanted = [loaded.run(None, inputs) for inputs in feeds]
    seconds = max(10, ENDLESS * (time.perf_counter() - started))
    model, _ = converted(source, path, **options)
    unchanged = mil2onnx.verify(source, path).verdict
    if not unchanged.verified:  # every mutant would count as caught
        is_too_lossy = is_lossy(options) and unchanged.cause == "rounding"
        print(f"{'too lossy' if is_too_lossy else 'false alarm'}: {name} {options}: {unchanged.summary}", flush=True)
        return not is_too_lossy
    # A witness on which the mode itself is past its limit says nothing about a fault.
    most_own_error = unchanged.limit / 2 if is_lossy(options) else CHANGE
    is_telling = np.array(errors(model, feeds, wanted, seconds)) <= most_own_error

    listed, made = list(sites(model)), collections.Counter()
    for index in random.permutation(len(listed)):
        site = listed[index]
        mutant = made[site.kind] < per_kind and planted(model, site, random)
        measured = errors(mutant, feeds, wanted, seconds) if mutant else None
        if measured is None:
            continue
        made[site.kind] += 1
        counts["planted"] += 1
        moved = np.max(measured, initial=0, where=is_telling)
        if moved <= (unchanged.limit if is_lossy(options) else CHANGE):
            continue
        onnx.save(mutant, mutated)
        verdict = mil2onnx.verify(source, mutated).verdict
        named = verdict.fault and verdict.fault.name
        total, caught = ("past the limit", "caught") if moved > verdict.limit else ("below the limit", "caught too")
        counts.update({total: 1, caught: not verdict.verified, "located": site.belongs_to(named)})
        if not site.belongs_to(named):
            what = "missed" if verdict.verified else f"blamed on {named or verdict.cause}"
            print(f"{what}: {name} {options}: {site.label}, change {moved:.1e}", flush=True)
    return False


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


def problems(name, counts, is_whole):
    past, caught = counts["past the limit"], counts["caught"]
    missed = past + counts["below the limit"] - caught - counts["caught too"]
    if missed and not any(map(is_lossy, GROUPS[name].conversions)):
        yield f"{name}: missed {missed} of the faults that change a result by {CHANGE:g} or more"
    if caught < LEAST_CAUGHT * past:
        yield f"{name}: caught {caught / past:.1%} of those past the limit, not {LEAST_CAUGHT:.0%}"
    if name == "exact" and counts["located"] < LEAST_LOCATED * (caught + counts["caught too"]):
        yield f"{name}: located fewer than {LEAST_LOCATED:.0%} of those caught"
    if is_whole and past < GROUPS[name].least_faults:
        yield f"{name}: only {past} faults are past the limit, not {GROUPS[name].least_faults}"


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.mutants")
    parser.add_argument("--group", action="append", choices=GROUPS, help="default: all")
    parser.add_argument("--per-kind", type=int, default=PER_KIND, help="faults of each kind in each conversion")
    parser.add_argument("--seeds", type=int, default=20, help="for verifying the correct models")
    parser.add_argument("--seed", type=int, default=0, help="for choosing the faults")
    parser.add_argument("--only", default="", help="models whose name has this text")
    arguments = parser.parse_args()
    if not CORPUS.is_dir():
        print(f"{CORPUS} is not here, so the faults go into the samples alone")
    counts, failures = collections.defaultdict(collections.Counter), 0
    with tempfile.TemporaryDirectory() as scratch, np.errstate(all="ignore"):
        for title in arguments.group or GROUPS:
            group, folder, random = GROUPS[title], Path(scratch), np.random.default_rng(arguments.seed)
            models = {name: source for name, source in sources(group, folder).items() if arguments.only in name}
            for name, source in models.items():
                for options in group.conversions:
                    failures += plant_faults(name, source, options, arguments.per_kind, random, folder, counts[title])
            if title == "exact":
                failures += false_alarms(models, arguments.seeds, folder)
    print(f"| Group | {' | '.join(COLUMNS)} |\n|---|{'---:|' * len(COLUMNS)}")
    for title, row in counts.items():
        print(f"| {title} | {' | '.join(str(int(row[column])) for column in COLUMNS)} |")
    listed = [problem for title, row in counts.items() for problem in problems(title, row, not arguments.only)]
    print(*listed, sep="\n")
    return bool(failures or listed)


if __name__ == "__main__":
    sys.exit(main())
