"""Builds Core ML models from public checkpoints, converts them, and compares their answers with PyTorch's."""

import argparse
import logging
import os
import shutil
import sys
import tempfile
import traceback
import warnings
from pathlib import Path

from .checks import Checks

CACHE = Path.home() / ".cache" / "mil2onnx-zoo"
NAMES = ("minilm", "resnet", "segformer", "whisper", "smollm", "smollm_layers")


def _models():
    """Each has build(folder), check(folder, work, checks) and peers(folder)."""
    os.environ.setdefault("TQDM_DISABLE", "1")
    logging.getLogger("coremltools").addFilter(lambda record: record.levelno >= logging.ERROR)
    warnings.filterwarnings("ignore", module="torch|transformers|coremltools|tests.zoo")
    import torch

    from . import minilm, resnet, segformer, whisper
    from .smollm import SmolLM

    torch.set_grad_enabled(False)
    models = (minilm, resnet, segformer, whisper, SmolLM(per_layer=False), SmolLM(per_layer=True))
    return dict(zip(NAMES, models, strict=True))


def _build(model, folder):
    """Under another name, so that an interrupted build is not taken for a cached one."""
    partial = folder.with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    model.build(partial)
    partial.rename(folder)


def _run(model, folder, arguments, checks):
    from . import peers

    if not folder.exists():
        print("building with coremltools, which takes minutes", flush=True)
        _build(model, folder)
    if not arguments.no_check:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as work:
            model.check(folder, Path(work), checks)
    if arguments.peers:
        for peer in model.peers(folder):
            peers.write(peer, folder.parent, checks)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.zoo", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(NAMES)}; all of them by default")
    parser.add_argument(
        "--cache",
        type=Path,
        default=CACHE,
        help="where built models are kept (%(default)s); delete a model's folder to build it again",
    )
    parser.add_argument("--peers", action="store_true", help="also write hand exports to CACHE/peers, for benchmarks")
    parser.add_argument("--no-check", action="store_true", help="build, without converting and comparing")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(NAMES):
        parser.error(f"there is no model {', '.join(sorted(unknown))}; choose from {', '.join(NAMES)}")

    models, checks = _models(), Checks()
    for name in arguments.names or NAMES:
        print(f"\n== {name}", flush=True)
        try:
            _run(models[name], arguments.cache.resolve() / name, arguments, checks)
        except Exception as error:  # one broken model should not hide the others' results
            traceback.print_exc()
            checks.that(name, False, type(error).__name__)
    print(f"\n{checks.count - len(checks.failed)} of {checks.count} checks passed")
    for what in checks.failed:
        print(f"failed: {what}")
    return bool(checks.failed)


if __name__ == "__main__":
    sys.exit(main())
