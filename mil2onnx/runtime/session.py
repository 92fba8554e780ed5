"""Runs a converted model in ONNX Runtime, with the default options that users will have."""

import collections
import contextlib
import json
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import Error, RunError, UsageError
from ..mil.types import Array
from .providers import CPU, Provider, how_to_install


@dataclass(frozen=True)
class Placement:
    """Where the nodes ran. A provider that compiles parts of the graph counts one node for each part."""

    provider: str
    nodes: int
    on_cpu: dict[str, int]  # op type -> count, for a provider other than the CPU


@contextlib.contextmanager
def _explained(doing: str, hint: str) -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except Exception as error:  # ONNX Runtime's exceptions have no base class of their own
        raise RunError(f"ONNX Runtime could not {doing}: {' '.join(str(error).split())}", hint=hint) from error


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
    ) -> None:
        """`graph` stands in for the file at `path`, and uses its data files."""
        import onnxruntime

        self.path, self.provider = path, provider
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.intra_op_num_threads = threads or 0
        if not optimize:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
            options.enable_cpu_mem_arena = False
        if graph is not None:
            options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(path.parent))
        self._profile = tempfile.TemporaryDirectory() if profile else None
        if self._profile:
            options.enable_profiling, options.profile_file_prefix = True, str(Path(self._profile.name, "profile"))
        chosen: Any = [(provider.name, dict(provider.options))]
        hint = "if its data file was moved or renamed, put it back beside the model"
        if provider.name != CPU:
            hint = 'try `provider="cpu"`, to tell a fault of the model from one of the provider'
        # It prints to stdout when a provider fails to start, and stdout may be carrying JSON.
        with _explained(f"load {path.name}", hint), contextlib.redirect_stdout(sys.stderr):
            if provider.is_plugin:
                devices = [device for device in onnxruntime.get_ep_devices() if device.ep_name == provider.name]
                options.add_provider_for_devices(devices[:1], dict(provider.options))
                chosen = None
            elif provider.name in ("CUDAExecutionProvider", "TensorrtExecutionProvider"):
                onnxruntime.preload_dlls()
            self._session = onnxruntime.InferenceSession(graph or str(path), options, chosen, enable_fallback=False)
        if provider.name not in self._session.get_providers():
            raise UsageError(
                f"{provider.name} is installed but did not start, usually for want of a device, driver or library",
                hint=how_to_install(provider.name),
            )
        self.outputs: list[str] = [output.name for output in self._session.get_outputs()]

    def run(self, feeds: Mapping[str, Array]) -> dict[str, Array]:
        with _explained("run the model", "check the inputs' sizes and values"):
            return dict(zip(self.outputs, self._session.run(None, dict(feeds)), strict=True))

    def step(self, feeds: Mapping[str, Any], kept: Sequence[str]) -> dict[str, Any]:
        """Like `run`, but the `kept` outputs stay in the runtime's own buffers, which later feeds may pass back."""
        import onnxruntime

        device = "cuda" if self.provider.name in ("CUDAExecutionProvider", "TensorrtExecutionProvider") else "cpu"
        with _explained("run the model", "check the inputs' sizes and values"):
            binding = self._session.io_binding()
            for name, value in feeds.items():
                held = isinstance(value, onnxruntime.OrtValue)
                (binding.bind_ortvalue_input if held else binding.bind_cpu_input)(name, value)
            for name in self.outputs:
                if name in kept:
                    binding.bind_output(name, device, int(self.provider.options.get("device_id", 0)))
                else:
                    binding.bind_output(name)
            self._session.run_with_iobinding(binding)
            results = zip(self.outputs, binding.get_outputs(), strict=True)
            return {name: value if name in kept else value.numpy() for name, value in results}

    def close(self) -> None:
        """Lets go of the data files, which Windows cannot delete while they are mapped."""
        del self._session

    def placement(self) -> Placement:
        """Ends profiling. Call it after a run."""
        assert self._profile is not None
        events = json.loads(Path(self._session.end_profiling()).read_text("utf-8", "replace"))
        self._profile.cleanup()
        ran = {event["name"]: event["args"] for event in events if event["name"].endswith("_kernel_time")}
        taken = sum(node["provider"] == self.provider.name for node in ran.values())
        rest = collections.Counter(node["op_name"] for node in ran.values() if node["provider"] != self.provider.name)
        return Placement(self.provider.name, taken, dict(rest.most_common()))
