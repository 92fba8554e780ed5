"""Rewrite mil2onnx/lower/kernel_lists from ONNX Runtime's docs: python -m tests.runtimes.kernel_lists FOLDER

FOLDER holds `docs/OperatorKernels.md` and `js/web/docs/webgpu-operators.md` of microsoft/onnxruntime, and
`QNN-ExecutionProvider.md` of onnxruntime/onnxruntime-qnn.
"""

import itertools
import re
import sys
from pathlib import Path

import onnx

from mil2onnx.options import IR_VERSIONS
from tests.support import ROOT

LISTS = ROOT / "mil2onnx" / "lower" / "kernel_lists"
_DOMAINS = {"ai.onnx": "", "com.microsoft": "com.microsoft:"}
_TYPES = {"float": "fp32", "float16": "fp16", "double": "fp64"} | {
    name: name for name in "bool string int4 uint4 int8 uint8 int16 uint16 int32 uint32 int64 uint64".split()
}


def _version(domain, op, opset):
    """That of the op's definition, in a model of this opset."""
    if domain != "ai.onnx":
        return 1
    try:
        return onnx.defs.get_schema(op, opset).since_version
    except onnx.defs.SchemaError:
        return None


def _serves(versions, version):
    """A kernel for `13+` or for `13` serves that definition alone, and no later one."""
    first, *last = map(int, re.findall(r"\d+", versions))
    return version is not None and first <= version <= max([first, *last])


def operator_kernels(text, provider):
    """Each kernel's domain, op, versions and types."""
    section = text.partition(f"## Operators implemented by {provider}\n")[2].partition("\n## ")[0]
    domain = op = constraint = ""
    for line in section.splitlines():
        if heading := re.match(r"\|\*\*Operator Domain:\*\* \*(.+?)\*", line):
            domain = heading[1]
        elif domain and line.startswith("|") and "=" in line:
            _, name, parameters, versions, constraints, _ = line.split("|")
            if name:
                inputs = re.findall(r"\*in\* \w+:\*\*(.+?)\*\*", parameters.partition("<br><br>or")[0]) or [""]
                op, constraint = name, inputs[name == "Where"]
            allowed = dict(re.findall(r"\*\*(\w+)\*\* = ([^<]*)", constraints)).get(constraint, "")
            types = [_TYPES[name] for name in re.findall(r"(?<!seq\()tensor\((\w+)\)", allowed) if name in _TYPES]
            yield domain, op, versions, types


def webgpu_kernels(text):
    for op, domains in re.findall(r"^\| (\w+) \| (.+?) \|", text, re.M):
        for domain, listed in re.findall(r"([\w.]+)\((.+?)\)", domains):
            yield from ((domain, op, versions, []) for versions in listed.split(","))


def qnn_kernels(text):
    return (
        (domain, op, "1-99", []) for domain, op in re.findall(r"^\|(ai\.onnx|com\.microsoft)[:.](\w+)\|", text, re.M)
    )


def lines(kernels):
    """One for each run of opsets in which an op has the same types."""
    by_op = {}
    for domain, op, versions, types in kernels:
        for opset in IR_VERSIONS if domain in _DOMAINS else ():
            if _serves(versions, _version(domain, op, opset)):
                by_op.setdefault(_DOMAINS[domain] + op, {}).setdefault(opset, sorted(types))
    for op, by_opset in sorted(by_op.items()):
        for types, run in itertools.groupby(IR_VERSIONS, by_opset.get):
            if types is not None:
                opsets = list(run)
                yield " ".join([op, str(opsets[0]), str(opsets[-1]), *types])


def main(folder):
    def read(name):
        return Path(folder, name).read_text("utf-8")

    sources = {
        "CUDA": ("OperatorKernels.md", lambda text: operator_kernels(text, "CUDAExecutionProvider")),
        "DirectML": ("OperatorKernels.md", lambda text: operator_kernels(text, "DmlExecutionProvider")),
        "WebGPU": ("webgpu-operators.md", webgpu_kernels),
        "QNN": ("QNN-ExecutionProvider.md", qnn_kernels),
    }
    for provider, (name, kernels) in sources.items():
        heading = f"# From ONNX Runtime's {name}, by `python -m tests.runtimes.kernel_lists`."
        (LISTS / f"{provider}.txt").write_text(
            "\n".join([heading, *lines(kernels(read(name))), ""]), "utf-8", newline="\n"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
