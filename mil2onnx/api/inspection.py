"""`inspect`: what a model is, without reading its weights."""

import collections
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from .. import compiler, read
from ..mil.check import unsupported
from ..mil.cost import compression, elements, multiplications
from ..mil.ir import Function, Value
from ..mil.signature import Signature
from ..mil.types import BITS, is_float
from ..runtime.record import KEY, data_files, is_onnx, open_model
from .checking import PathLike
from .conversion import Shapes
from .report import FORMAT, size_text


@dataclass(frozen=True)
class Summary:
    """Each key of `to_json()` is also an attribute."""

    facts: dict[str, Any]

    def __getattr__(self, name: str) -> Any:
        try:
            return self.__dict__["facts"][name]
        except KeyError:
            raise AttributeError(name) from None

    def to_json(self) -> dict[str, Any]:
        return self.facts

    def __str__(self) -> str:
        facts = self.facts
        if "models" in facts:
            return "\n\n".join(str(Summary(model)) for model in facts["models"])
        rows = [(key, str(value)) for key, value in facts["metadata"].items() if value and isinstance(value, str)]
        if len(facts.get("functions", ())) > 1:
            rows.append(("functions", f"{', '.join(facts['functions'])} (shown: {facts['function']})"))
        for role in ("input", "state", "output"):
            rows += [(role, _port_text(port)) for port in facts["signature"][f"{role}s"]]
        if facts["signature"]["classifier"]:
            rows.append(("labels", f"{len(facts['signature']['classifier']['labels']):,}"))
        if facts.get("ops"):
            listed = ", ".join(f"{kind} {count:,}" for kind, count in facts["ops"].items())
            rows.append(("ops", f"{sum(facts['ops'].values()):,}: {listed}"))
        if facts.get("compression"):
            listed = ", ".join(f"{scheme} {size_text(size)}" for scheme, size in facts["compression"].items())
            rows.append(("weights", f"{facts['parameters']:,} parameters in {size_text(facts['bytes'])}: {listed}"))
        if "flops" in facts:
            flexible = "" if facts["static"] else ", with each unknown size as 1 (fix them with `shape`)"
            rows.append(("arithmetic", f"{_flops_text(facts['flops'])} as written{flexible}"))
            rows.append(("in memory", ", ".join(f"{mode} {size_text(n)}" for mode, n in facts["memory"].items())))
        else:
            rows.append(("size", size_text(facts["bytes"])))
            rows.append(("options", ", ".join(f"{key}={value}" for key, value in facts["options"].items())))
        if facts.get("random_weights"):
            rows.append(("note", "the weights are random"))
        rows += [("unsupported", f"{e['op']} ({e['count']}), first at {e['where']}") for e in facts["unsupported"]]
        return "\n".join([f"{facts['path']}: {facts['kind']}", *(f"  {key:<12}{text}" for key, text in rows)])


def _flops_text(count: int) -> str:
    return f"{count / 1e9:,.1f} GFLOP" if count >= 1e9 else f"{count / 1e6:,.1f} MFLOP"


def _port_text(port: dict[str, Any]) -> str:
    sizes = ["?" if size is None else str(size) for size in port["shape"]]
    if "ranges" in port:
        sizes = [str(low) if low == high else f"{low}..{'' if high is None else high}" for low, high in port["ranges"]]
    notes = [f"one of {', '.join(map(str, map(list, port['enumerated'])))}"] if "enumerated" in port else []
    notes += [f"{port['image']['colorspace']} image"] if "image" in port else []
    notes += [f"default {port['default_value']:g}"] if "default_value" in port else []
    notes += [f"next value in {port['output']}"] if "output" in port else []
    return "; ".join([f"{port['name']}: {port['dtype']} [{', '.join(sizes)}]", *notes])


def inspect(path: PathLike, *, function: str | None = None, shape: Shapes = None) -> Summary:
    """Describe a source or a converted model. `summary.unsupported` is empty when it converts."""
    path = Path(path)
    if is_onnx(path):
        return Summary(_converted(path))
    models = read.find_sources(path)
    if len(models) == 1:
        return Summary(_source(path, models[0], function, shape))
    described = [_source(model.path, model, function, shape) for model in models]
    refused = [entry for model in described for entry in model["unsupported"]]
    return Summary({"format": FORMAT, "path": str(path), "models": described, "unsupported": refused})


def _source(path: Path, source: read.Source, name: str | None, shape: Shapes) -> dict[str, Any]:
    program = read.load(source, check_weights=False)
    function = compiler.find_function(program, name)
    refused = collections.defaultdict(list)
    for op in unsupported(function):
        refused[op.kind].append(op)
    sized = function
    if shape and not refused:
        from ..passes.shapes import propagated

        sized = propagated(compiler.select(program, name, shape))
    ops, schemes = list(function.body.walk()), compression(function)
    weights = _weights(function)
    return {
        "format": FORMAT,
        "path": str(path),
        "kind": f"ML Program, ios{function.opset}",
        "function": function.name,
        "functions": list(program.functions),
        "metadata": asdict(program.metadata),
        "signature": Signature.of(sized).to_json(),
        "ops": dict(collections.Counter(op.kind for op in ops).most_common()),
        "parameters": sum(elements(value.shape) for value in weights),
        "compression": schemes,
        "bytes": sum(schemes.values()),
        "flops": 2 * sum(map(multiplications, sized.body.walk())),
        "static": all(value.tensor.is_static for value in sized.body.inputs),
        "memory": _memory(weights),
        "unsupported": [{"op": kind, "count": len(found), "where": found[0].where} for kind, found in refused.items()],
    }


def _weights(function: Function) -> dict[Value, bool]:
    """Each float constant after decompression, and whether only matrix products use it."""
    found: dict[Value, bool] = {}
    for op in function.body.walk():
        if not op.kind.startswith("constexpr"):
            for value in op.operands():
                fixed = value.constant is not None or (value.op is not None and value.op.kind.startswith("constexpr"))
                if fixed and is_float(value.dtype):
                    pointwise = op.kind == "conv" and op.settings["groups"] == 1 and elements(value.shape[2:]) == 1
                    product = value.rank > 1 and (pointwise or op.kind in ("linear", "matmul"))
                    found[value] = found.get(value, True) and product
    return found


def _memory(weights: dict[Value, bool]) -> dict[str, int]:
    """An estimate of the bytes that the weights take once loaded on the CPU, for each `--weights` mode."""
    sizes = {"compact": 0, "dense": 0, "qdq": 0, "int8": 0}
    for value, is_product in weights.items():
        count = elements(value.shape)
        data = value.op and (value.op.get("data") or value.op.get("quantized_data"))
        sizes["compact"] += 4 * count
        sizes["dense"] += 4 * count
        sizes["qdq"] += count * BITS[data.dtype] // 8 if data else 4 * count
        sizes["int8"] += count if is_product else 4 * count
    return sizes


def _converted(path: Path) -> dict[str, Any]:
    model, record = open_model(path)
    files = [path, *(path.parent / name for name in data_files(model))]
    return {
        "format": FORMAT,
        "path": str(path),
        "kind": f"ONNX model, from {model.producer_name or 'an unknown tool'} {model.producer_version}".rstrip(),
        "function": record.function,
        "metadata": {entry.key: entry.value for entry in model.metadata_props if entry.key != KEY},
        "signature": record.signature.to_json(),
        "ops": dict(collections.Counter(node.op_type for node in model.graph.node).most_common()),
        "bytes": sum(file.stat().st_size for file in files if file.is_file()),
        "files": list(map(str, files)),
        "options": asdict(record.options),
        "random_weights": record.random_weights,
        "unsupported": [],
    }
