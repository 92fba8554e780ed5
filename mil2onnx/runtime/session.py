"""Runs a converted model in ONNX Runtime, with the default options that users will have."""

import collections
import contextlib
import importlib
import json
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import Error, RunError, UsageError
from ..mil.types import Array
from .plugins import runtime_devices
from .providers import BY_FULL_NAME, CPU, CUDA, TENSORRT, Provider

# Left out for a graph that verification has made. In 1.32 a product that this one has fused ends the process, where its
# fp16 results are rounded.
_CRASHING_OPTIMIZERS = ["MatmulTransposeFusion"]


@dataclass(frozen=True)
class Placement:
    """Where the nodes ran. A provider that compiles parts of the graph counts one node for each part."""

    provider: str
    nodes: int
    on_cpu: dict[str, int]  # op type -> count, for a provider other than the CPU
    on_cuda: int = 0  # the nodes that TensorRT left to CUDA


@dataclass(frozen=True)
class _EncodedPath:
    """ONNX Runtime takes bytes for a model itself, and refuses a string that is not UTF-8. This passes for a path."""

    path: Path

    def __fspath__(self) -> bytes:
        return os.fsencode(self.path)


@contextlib.contextmanager
def _explained(doing: str, hint: str) -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except Exception as error:  # ONNX Runtime's exceptions have no base class of their own
        # Its own message does not decode if it quotes a path that is not UTF-8.
        text = error.object.decode(errors="replace") if isinstance(error, UnicodeDecodeError) else str(error)
        raise RunError(f"ONNX Runtime could not {doing}: {' '.join(text.split())}", hint=hint) from error


class Session:
    def __init__(
        self,
        path: Path,
        provider: Provider,
        *,
        graph: bytes | None = None,
        optimize: bool = True,
        threads: int | None = None,
        profile: bool = False,
        spins: bool = False,
    ) -> None:
        """`graph` stands in for the file at `path`, and uses its data files.

        With `spins`, idle threads keep their cores, as they do by default. That suits calls in quick succession, and
        holds up any other work between calls.
        """
        import onnxruntime

        if os.environ.get("ORT_DISABLE_TELEMETRY") == "1":  # the caller may have loaded it before that was set
            onnxruntime.disable_telemetry_events()
        self.path, self.provider = path, provider
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # fatal errors alone: the others reach us as exceptions
        options.intra_op_num_threads = threads or 0
        options.add_session_config_entry("session.intra_op.allow_spinning", str(int(spins)))
        if not optimize:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
            options.enable_cpu_mem_arena = False
        if graph is not None:
            options.enable_cpu_mem_arena = False  # its results outlive it, and each would keep the whole arena
            options.add_session_config_entry(
                "session.model_external_initializers_file_folder_path", os.fsencode(path.parent)
            )
        self._profile = tempfile.TemporaryDirectory() if profile else None
        if self._profile:
            options.enable_profiling = True
            options.profile_file_prefix = str(Path(self._profile.name, "profile"))
        self._session = _start(graph or _EncodedPath(path), path.name, options, provider)
        self.outputs: list[str] = [output.name for output in self._session.get_outputs()]

    def run(self, feeds: Mapping[str, Array]) -> dict[str, Array]:
        with _explained("run the model", "check the inputs' sizes and values"):
            return dict(zip(self.outputs, self._session.run(None, dict(feeds)), strict=True))

    def step(self, feeds: Mapping[str, Any], kept: Sequence[str], in_place: Mapping[str, str]) -> dict[str, Any]:
        """Like `run`, but the `kept` outputs stay in the runtime's own buffers, which later feeds may pass back.

        `in_place` has, for some feeds, the kept output that is to overwrite it.
        """
        import onnxruntime

        device = "cuda" if self.provider.uses_cuda else "cpu"
        with _explained("run the model", "check the inputs' sizes and values"):
            binding, buffers = self._session.io_binding(), {}
            for name, value in feeds.items():
                if name in in_place:
                    value = buffers[in_place[name]] = _in_main_memory(value)
                if isinstance(value, onnxruntime.OrtValue):
                    binding.bind_ortvalue_input(name, value)
                else:
                    binding.bind_cpu_input(name, value)
            for name in self.outputs:
                if name in buffers:
                    binding.bind_ortvalue_output(name, buffers[name])
                elif name in kept:
                    binding.bind_output(name, device, int(self.provider.options.get("device_id", 0)))
                else:
                    binding.bind_output(name)
            self._session.run_with_iobinding(binding)
            results = zip(self.outputs, binding.get_outputs(), strict=True)
            # Those that were bound hold on to the arrays whose memory they are.
            return {name: value if name in kept else value.numpy() for name, value in results} | buffers

    def close(self) -> None:
        """Lets go of the data files, which Windows cannot delete while they are mapped."""
        del self._session

    def placement(self) -> Placement:
        """Ends profiling. Call it after a run."""
        assert self._profile is not None
        events = json.loads(Path(self._session.end_profiling()).read_text("utf-8", "replace"))
        self._profile.cleanup()
        nodes = {event["name"]: event["args"] for event in events if event["name"].endswith("_kernel_time")}
        left = [node for node in nodes.values() if node["provider"] != self.provider.name]
        on_cpu = collections.Counter(node["op_name"] for node in left if node["provider"] != CUDA)
        on_cuda = len(left) - on_cpu.total()
        return Placement(self.provider.name, len(nodes) - len(left), dict(on_cpu.most_common()), on_cuda)


def as_array(value: Any) -> Array:
    """An array, or one of ONNX Runtime's own buffers."""
    return value if isinstance(value, np.ndarray) else np.asarray(value.numpy())


def _in_main_memory(value: Any) -> Any:
    """An array or an OrtValue, as an OrtValue. It is copied only if it is on a device."""
    from onnxruntime import OrtValue

    if not isinstance(value, OrtValue):
        return OrtValue.ortvalue_from_numpy(value)
    return value if value.device_name() == "cpu" else OrtValue.ortvalue_from_numpy(value.numpy())


def _start(model: bytes | _EncodedPath, name: str, options: Any, provider: Provider) -> Any:
    """An InferenceSession on that provider, and never silently on another."""
    import onnxruntime

    if provider.name == CPU:
        hint = "if its data file was moved or renamed, put it back beside the model"
    else:
        hint = 'try `provider="cpu"`, to tell a fault of the model from one of the provider'
    with _explained(f"load {name}", hint):
        if provider.device is not None:
            device = runtime_devices(provider.name)[provider.device.index]
            options.add_provider_for_devices([device], dict(provider.options))
            built_in = None
        else:
            _load_libraries(provider)
            built_in = _in_order_of_preference(provider)
        disabled = _CRASHING_OPTIMIZERS if isinstance(model, bytes) else None
        session = onnxruntime.InferenceSession(
            model, options, built_in, enable_fallback=False, disabled_optimizers=disabled
        )
    if provider.name not in session.get_providers():
        known = BY_FULL_NAME.get(provider.name)
        raise UsageError(
            f"{provider.name} is installed but did not start, usually for want of a device, driver or library",
            hint=known.install if known else None,
        )
    return session


def _load_libraries(provider: Provider) -> None:
    """Those that pip has installed are not on the system's path."""
    import onnxruntime

    if provider.uses_cuda:
        onnxruntime.preload_dlls()
    if provider.name == TENSORRT:
        with contextlib.suppress(ImportError):  # it may be installed on the system instead
            importlib.import_module("tensorrt_libs")


def _in_order_of_preference(provider: Provider) -> list[tuple[str, dict[str, str]]]:
    """What TensorRT declines should stay on the same GPU."""
    order = [(provider.name, dict(provider.options))]
    if provider.name == TENSORRT:
        order.append((CUDA, {key: value for key, value in provider.options.items() if key == "device_id"}))
    return order
