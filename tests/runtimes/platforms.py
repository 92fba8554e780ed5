"""Pythons for other platforms and releases, on a Linux machine: python -m tests.runtimes.platforms NAME ARGUMENTS.

Each is set up once, inside the virtual environment. Emulation shows a platform's numbers, and nothing of its speed.
"""

import os
import platform
import shutil
import subprocess
import sys
import tempfile
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

from ..support import ROOT

_HOME = Path(sys.prefix, "platforms")
_ARM_WHEELS = ("manylinux_2_28_aarch64", "manylinux_2_27_aarch64", "manylinux2014_aarch64")
# A Neoverse N1 has the dot-product instructions for which ONNX Runtime takes its KleidiAI kernels.
_ARM_CPU, _ARM_CPU_INFO = "neoverse-n1", "CPU implementer\t: 0x41\nCPU architecture: 8\nCPU part\t: 0xd0c\n"
_WINDOWS_PYTHON = "3.11"
# Microsoft's C runtime comes with that Python, and Wine's lacks functions. The rest would start downloads.
_WINE_LIBRARIES = "ucrtbase,msvcp140,msvcp140_1,vcruntime140,vcruntime140_1=n,b;mscoree,mshtml,winemenubuilder.exe="


@dataclass(frozen=True)
class Python:
    command: list
    environment: dict = field(default_factory=dict)


def run(*command, **keywords):
    subprocess.run(list(map(str, command)), check=True, **keywords)


def made(name, make):
    """The folder that `make` fills. One that was left half made is made again."""
    folder = _HOME / name
    if not (folder / "complete").exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        make(folder)
        (folder / "complete").touch()
    return folder


def require(*programs):
    if missing := [name for name in programs if shutil.which(name) is None]:
        raise SystemExit(f"this needs {' and '.join(missing)} on the PATH: see docs/maintainers/testing.md")


def _packages(name, requirements, version=None, platforms=()):
    """A folder of wheels, which may be for another version of Python on other platforms."""
    flags = ["--quiet", "--no-compile", "--no-warn-conflicts", "--only-binary=:all:"]
    flags += [f"--platform={tag}" for tag in platforms] + ([f"--python-version={version}"] if version else [])
    pip = [sys.executable, "-m", "pip", "install", *flags]
    return made(name, lambda folder: run(*pip, "--target", folder, *requirements))


def _debian_root(architecture, *packages):
    """A folder with these packages and all that they need. The machine's own packages are left alone."""

    def unpack(root):
        with tempfile.TemporaryDirectory() as state:
            Path(state, "lists", "partial").mkdir(parents=True)
            settings = {
                "APT::Architecture": architecture,
                "APT::Architectures": architecture,
                "APT::Install-Recommends": "false",
                "Dir::State": state,
                "Dir::State::status": os.devnull,
                "Dir::Cache": state,
            }
            apt = ["apt-get", "-qq", *(f"-o{key}={value}" for key, value in settings.items())]
            run(*apt, "update")
            run(*apt, "install", "--download-only", *packages)
            for archive in Path(state).glob("archives/*.deb"):
                run("dpkg-deb", "--extract", archive, root)

    require("apt-get")
    return made(f"debian-{architecture}", unpack)


def arm():
    if platform.machine().lower() in ("aarch64", "arm64"):
        return Python([sys.executable])
    qemu = _debian_root("amd64", "qemu-user-static") / "usr/bin/qemu-aarch64-static"
    root = _debian_root("arm64", "python3", "libstdc++6")
    # QEMU shows this file in place of the machine's own, on which ONNX Runtime can crash.
    (root / "proc").mkdir(exist_ok=True)
    (root / "proc/cpuinfo").write_text("".join(f"processor\t: {n}\n{_ARM_CPU_INFO}\n" for n in range(os.cpu_count())))
    python = (root / "usr/bin/python3").resolve()
    packages = _packages("arm", ["onnxruntime"], python.name.removeprefix("python"), _ARM_WHEELS)
    environment = {"PYTHONHOME": root / "usr", "PYTHONPATH": packages}
    return Python([qemu, "-cpu", os.environ.get("QEMU_CPU", _ARM_CPU), "-L", root, python, "-s"], environment)


def windows():
    """With all that the project's tests need. Under Wine it starts only if its three streams are pipes."""
    if sys.platform == "win32":
        return Python([sys.executable])
    require("wine", "micromamba")

    def install(folder):
        where = ["--root-prefix", folder / "mamba", "--prefix", folder / "python", "--platform", "win-64"]
        run("micromamba", "create", "-qy", *where, "-c", "conda-forge", f"python={_WINDOWS_PYTHON}")

    def settings(prefix):
        return {"WINEPREFIX": str(prefix), "WINEDEBUG": "-all", "WINEDLLOVERRIDES": _WINE_LIBRARIES}

    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    # pip reads markers as for this machine, and so would leave out what pytest needs on Windows.
    requirements = [*project["dependencies"], *project["optional-dependencies"]["test"], "colorama"]
    packages = _packages("windows", requirements, _WINDOWS_PYTHON, ["win_amd64"])
    prefix = made("wine", lambda folder: run("wine", "winecfg", "-v", "win10", env=os.environ | settings(folder)))
    python = made("windows-python", install) / "python/python.exe"
    return Python(["wine", python], settings(prefix) | {"PYTHONPATH": f"Z:{ROOT};Z:{packages}"})


def release(version, *requirements):
    """This Python, with an ONNX Runtime that may be too old for mil2onnx itself."""
    packages = _packages(f"onnxruntime-{version}", [f"onnxruntime=={version}", *requirements])
    return Python([sys.executable], {"PYTHONPATH": packages})


def main(name, *arguments):
    python = {"arm": arm, "windows": windows}[name]()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen([*python.command, *arguments], env=os.environ | python.environment, **pipes) as process:
        process.stdin.close()
        for line in process.stdout:
            print(line.decode(errors="replace"), end="", flush=True)
    return process.returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
