"""`bench`: load time, latency and peak memory, each provider in a process of its own."""

import multiprocessing
import statistics
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from ..compiler import Progress
from ..errors import RunError, UsageError
from ..mil.signature import Signature
from ..mil.types import NUMPY, Array, is_float
from ..runtime import providers
from ..runtime.feeds import prepare
from ..runtime.record import data_files, is_onnx, open_model
from ..runtime.session import Session
from .checking import Arrays, named_arrays
from .conversion import convert
from .report import FORMAT


def bench(
    path: Path,
    names: Sequence[str],
    provider_options: Mapping[str, str],
    inputs: Arrays,
    runs: int,
    threads: int | None,
    progress: Progress,
    **conversion: Any,
) -> dict[str, Any]:
    """With no `names`, every installed provider is measured. A source is converted first, with `conversion`."""
    chosen = [providers.find(name, provider_options) for name in names or providers.installed()]
    with tempfile.TemporaryDirectory(prefix="mil2onnx-") as folder:
        model = path
        if not is_onnx(path):
            model = Path(folder, "model.onnx")
            convert(path, model, verify=False, progress=progress, **conversion)
        elif conversion:
            raise UsageError(f"{path} is already converted, so conversion options cannot apply", hint="give the source")
        graph, record = open_model(model)
        feeds = _feeds(record.signature, inputs)
        results = []
        for provider in chosen:
            progress(f"measuring on {provider.name}")
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                try:
                    arguments = (model, provider.name, dict(provider.options), feeds, runs, threads)
                    results.append(pool.submit(_measure, *arguments).result())
                except BrokenProcessPool:
                    problem = f"the process that ran {provider.name} died"
                    raise RunError(problem, hint='it may have run out of memory; try `weights="int8"`') from None
        size = sum(file.stat().st_size for file in (model, *(model.parent / name for name in data_files(graph))))
    shapes = {name: list(array.shape) for name, array in feeds.items()}
    return {"format": FORMAT, "path": str(path), "model_bytes": size, "shapes": shapes, "providers": results}


def _feeds(signature: Signature, inputs: Arrays) -> dict[str, Array]:
    """What is not given is drawn. Integers are ones, which are valid as most ids, positions, lengths and masks."""
    random = np.random.default_rng(0)
    ports = (*signature.inputs, *signature.states)
    drawn = {
        port.name: random.random(port.default_shape, np.float32)
        if is_float(port.type.dtype)
        else np.ones(port.default_shape, NUMPY[port.type.dtype])
        for port in ports
        if port.feature.default_value is None
    }
    return prepare(ports, drawn | (named_arrays(inputs, signature.inputs) or {}))


def _measure(
    model: Path, name: str, options: dict[str, str], feeds: dict[str, Array], runs: int, threads: int | None
) -> dict[str, Any]:
    import onnxruntime  # noqa: F401 - before the clock starts

    provider = providers.find(name, options)
    started = time.perf_counter()
    session = Session(model, provider, threads=threads)
    times = [time.perf_counter() - started]
    for _ in range(runs + 1):
        started = time.perf_counter()
        session.run(feeds)
        times.append(time.perf_counter() - started)
    result = {
        "provider": name,
        "load_seconds": times[0],
        "first_run_seconds": times[1],
        "median_seconds": statistics.median(times[2:]),
        "best_seconds": min(times[2:]),
        "peak_bytes": peak_memory(),
    }
    if name != providers.CPU:
        del session
        session = Session(model, provider, threads=threads, profile=True)
        session.run(feeds)
        result["placement"] = asdict(session.placement())
    return result


def peak_memory() -> int:
    """The most main memory that this process has held, in bytes."""
    if sys.platform == "win32":
        import ctypes

        counters = (ctypes.c_size_t * 9)()  # PROCESS_MEMORY_COUNTERS: two 32-bit fields, then the peak working set
        ctypes.windll.psapi.GetProcessMemoryInfo(ctypes.c_void_p(-1), counters, ctypes.sizeof(counters))
        return int(counters[1])
    status = Path("/proc/self/status")
    if status.exists():  # on Linux, getrusage also counts the parent's peak from before the exec
        return 1024 * int(status.read_text().partition("VmHWM:")[2].split()[0])
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
