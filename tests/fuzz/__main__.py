"""Fuzz each reader with atheris. A traceback, an input that takes too long or too much memory fails the run."""

import argparse
import random
import subprocess
import sys
import tempfile
from pathlib import Path

_SECONDS, _MEGABYTES = 20, 1024


def fuzz(name: str, scratch: Path, flags: list[str]) -> None:
    """Never returns: libFuzzer ends the process."""
    import atheris

    with atheris.instrument_imports(include=["mil2onnx"]):
        import mil2onnx.random_weights
        import mil2onnx.read.containers.archive
        import mil2onnx.read.program.text  # noqa: F401
    from tests.read.build import write

    from .targets import TARGETS

    target = TARGETS[name]
    corpus = write(scratch / "corpus", {str(number): seed for number, seed in enumerate(target.seeds)})
    folder = write(scratch / "model", target.others)

    def mutate(data: bytes, max_size: int, seed: int) -> bytes:
        rng = random.Random(seed)
        return target.mutate(data, rng)[:max_size] if seed % 4 else atheris.Mutate(data, max_size)

    atheris.Setup([sys.argv[0], str(corpus), *flags], lambda data: target.read(folder, data), custom_mutator=mutate)
    atheris.Fuzz()


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("readers", nargs="*", help="all of them by default")
    parser.add_argument("--runs", type=int, default=10_000, help="mutated inputs for each reader")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, default=Path("build/fuzz"), help="where a failing input is saved")
    parser.add_argument("--worker", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.worker:
        (name,) = args.readers
        limits = [f"-timeout={_SECONDS}", f"-rss_limit_mb={_MEGABYTES}", "-max_len=16384"]
        runs = [f"-runs={args.runs}", f"-seed={args.seed}", f"-artifact_prefix={args.keep / name}-"]
        fuzz(name, args.worker, limits + runs)

    from .targets import TARGETS

    if unknown := set(args.readers) - set(TARGETS):
        parser.error(f"there is no reader {', '.join(unknown)}; choose from {', '.join(TARGETS)}")
    args.keep.mkdir(parents=True, exist_ok=True)
    failed = False
    for name in args.readers or TARGETS:
        with tempfile.TemporaryDirectory() as scratch:
            options = [
                f"--{key}={value}" for key, value in (vars(args) | {"worker": scratch}).items() if key != "readers"
            ]
            done = subprocess.run([sys.executable, "-m", "tests.fuzz", name, *options], capture_output=True)
        log = (done.stdout + done.stderr).decode(errors="replace")
        summary = next((line for line in log.splitlines() if line.startswith("Done ")), None)
        passed = done.returncode == 0 and summary is not None
        print(f"{name}: {summary}" if passed else f"{name}: FAILED\n{log[-4000:]}", flush=True)
        failed |= not passed
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
