"""Measure speed, load time, memory and size. docs/performance.md gives the method."""

import argparse
import functools
import sys
import tempfile
from pathlib import Path

from . import batches, estimates, forest, language, memory, page, peers, programs, scaling, twins

ROOT = Path(__file__).resolve().parent.parent
SECTIONS = (
    "programs",
    "peers",
    "batches",
    "memory",
    "estimates",
    "language",
    "webassembly",
    "twins",
    "forest",
    "conversion",
    "scaling",
)


def jobs(section, shared, zoo):
    """Name -> a function of a scratch folder and the number of rounds."""
    if section == "peers":
        return {case[0]: functools.partial(peers.measure, case=case) for case in peers.cases(shared, zoo)}
    if section == "batches":
        return {case.name: functools.partial(batches.measure, case=case) for case in batches.cases(zoo)}
    if section == "memory":
        return {case[0]: functools.partial(memory.measure, case=case) for case in peers.zoo_cases(zoo)}
    if section == "estimates":
        return {name: functools.partial(estimates.measure, shared, name) for name in estimates.SOURCES}
    if section == "language":
        built = [name for name in language.SOURCES if (zoo / f"language/{name}.mlpackage").exists()]
        if not built:
            print("The language models are left out: build them with `tox -e language`.")
        return {name: functools.partial(language.measure, shared, zoo / "language", name) for name in built}
    if section == "webassembly":
        from . import webassembly

        return {f"{tokens} tokens": functools.partial(webassembly.measure, tokens) for tokens in (1, 64)}
    if section == "twins":
        cases = sorted(path.parent for path in shared.glob("corpus/compiled/*/twin.mlmodel"))
        return {case.name: functools.partial(twins.measure, case) for case in cases}
    if section == "forest":
        return {"forest": forest.measure}
    if section == "scaling":
        return {"scaling": scaling.measure}
    measure = programs.measure if section == "programs" else programs.conversion
    return {name: functools.partial(measure, shared, name=name) for name in programs.NEEDED}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"any of {', '.join(SECTIONS)}; default all")
    parser.add_argument("--only", action="append", metavar="NAME", help="one model; repeatable")
    parser.add_argument("--rounds", type=int, default=5, help="default: %(default)s")
    parser.add_argument(
        "--zoo", type=Path, default=Path.home() / ".cache" / "mil2onnx-zoo", help="the cache of `tox -e zoo -- --peers`"
    )
    parser.add_argument("--write", action="store_true", help="put the results into docs/performance.md")
    args, shared = parser.parse_args(), ROOT.parent / "shared"
    if set(args.sections) - set(SECTIONS) or (args.write and args.only):
        parser.error(f"the sections are {', '.join(SECTIONS)}, and --write takes whole ones")
    if not shared.is_dir():
        parser.error("the real models in ../shared are not here")
    failed = []
    for section in args.sections or SECTIONS:
        rows = []
        if section in ("peers", "batches", "memory") and not (args.zoo / "peers").is_dir():
            print("The zoo's peers are left out: build them with `tox -e zoo -- --peers`.")
        for name, job in jobs(section, shared, args.zoo).items():
            if not args.only or name in args.only:
                with tempfile.TemporaryDirectory() as folder:
                    rows += job(folder=Path(folder), rounds=args.rounds)
        if rows:
            print(f"\n{page.table(section, rows)}", flush=True)
        if args.write:
            page.update(section, rows)
        failed += [row["model"] for row in rows if row.get("fails")]
    return f"The estimate is too far off for {', '.join(failed)}." if failed else 0


if __name__ == "__main__":
    sys.exit(main())
