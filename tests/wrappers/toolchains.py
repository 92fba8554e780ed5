"""Compiles and runs each language on Linux for x86-64. Each function takes sources, and returns what they print.

ONNX Runtime's bindings for C# and Java are published on NuGet and Maven. So that one registry will do, these are the
copies in the npm package of a third party, on the native library of the Python package.
"""

import json
import os
import shutil
import struct
import subprocess
import tarfile
import zipfile
from pathlib import Path

import onnxruntime

from tests.runtimes.platforms import made, require, run
from tests.support import SAMPLES

DRIVERS = Path(__file__).with_name("drivers")
NODE_MODULES = SAMPLES / "web" / "node_modules"
_BINDINGS = "com.github.asus4.onnxruntime@0.4.9"
_NATIVE = next(Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so.*"), None)
_DT_DEBUG, _DT_VERSYM, _DT_VERNEED, _DT_VERNEEDNUM = 21, 0x6FFFFFF0, 0x6FFFFFFE, 0x6FFFFFFF
_PAGE = """<!doctype html>
<script type="importmap">
  {"imports": {"onnxruntime-web": "/node_modules/onnxruntime-web/dist/ort.wasm.min.mjs"}}
</script>
"""


def output(*command, cwd, **environment):
    done = subprocess.run(
        list(map(str, command)), cwd=cwd, env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def _from_conda_forge(package):
    def install(folder):
        places = ["--root-prefix", folder / "mamba", "--prefix", folder / "env"]
        run("micromamba", "create", "-qy", *places, "-c", "conda-forge", package)

    require("micromamba")
    return made(package, install) / "env"


def _bindings():
    def unpack(folder):
        run("npm", "pack", "--silent", _BINDINGS, cwd=folder)
        (packed,) = folder.glob("*.tgz")
        with tarfile.open(packed) as archive:
            wanted = [one for one in archive if one.name.startswith("package/Runtime/") or one.name.endswith(".aar")]
            archive.extractall(folder, wanted, filter="data")
        packed.unlink()

    return made("bindings", unpack) / "package"


def typescript(folder):
    """The folder has a `main.ts` that exports `main`."""
    (folder / "node_modules").symlink_to(NODE_MODULES)
    (folder / "index.html").write_text(_PAGE)
    checks = ["--strict", "--noUncheckedIndexedAccess", "--noUnusedLocals", "--noUnusedParameters", "--skipLibCheck"]
    target = ["--target", "es2022", "--module", "esnext", "--moduleResolution", "bundler"]
    output(NODE_MODULES / ".bin/tsc", *checks, *target, *folder.glob("*.ts"), cwd=folder)
    return output("node", DRIVERS / "in_chromium.mjs", folder, cwd=folder)


def csharp(folder):
    root = _from_conda_forge("dotnet-sdk") / "lib/dotnet"
    (compiler,), (runtime,) = root.glob("sdk/*/Roslyn/bincore/csc.dll"), root.glob("shared/Microsoft.NETCore.App/*")
    references = [f"-r:{path}" for path in root.glob("packs/Microsoft.NETCore.App.Ref/*/ref/*/*.dll")]
    csc = [root / "dotnet", compiler, "-nologo", *references]
    invariant = {"DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1", "DOTNET_CLI_TELEMETRY_OPTOUT": "1"}
    library = ["-unsafe", "-warn:0", "-target:library", "-out:Microsoft.ML.OnnxRuntime.dll"]
    output(*csc, *library, *_bindings().glob("Runtime/**/*.cs"), cwd=folder, **invariant)
    program = ["-warnaserror", "-langversion:9", "-r:Microsoft.ML.OnnxRuntime.dll", "-out:main.dll"]
    output(*csc, *program, *folder.glob("*.cs"), cwd=folder, **invariant)
    framework = {"name": "Microsoft.NETCore.App", "version": runtime.name}
    (folder / "main.runtimeconfig.json").write_text(json.dumps({"runtimeOptions": {"framework": framework}}))
    (folder / "libonnxruntime.so").symlink_to(_NATIVE)
    return output(root / "dotnet", "main.dll", cwd=folder, **invariant)


def _for_glibc(library):
    """Android's JNI library, without its C library's symbol versions, and with the CPU provider in place of NNAPI."""
    for tag in (_DT_VERSYM, _DT_VERNEED, _DT_VERNEEDNUM):
        library = library.replace(struct.pack("<Q", tag), struct.pack("<Q", _DT_DEBUG))
    return library.replace(b"ExecutionProvider_Nnapi\0", b"ExecutionProvider_CPU\0\0\0")


def kotlin(folder):
    """The folder has a `Main.kt`."""
    tools, native = _from_conda_forge("kotlin"), folder / "native"
    native.mkdir()
    with zipfile.ZipFile(_bindings() / "Plugins/Android/onnxruntime.aar") as archive:
        archive.extract("classes.jar", folder)
        jni = archive.read("jni/x86_64/libonnxruntime4j_jni.so")
    (native / "libonnxruntime4j_jni.so").write_bytes(_for_glibc(jni))
    (native / "libonnxruntime.so").symlink_to(_NATIVE)
    for name in ("libc.so.6", "libm.so.6", "libdl.so.2"):
        (native / name.rpartition(".")[0]).symlink_to(Path("/lib/x86_64-linux-gnu", name))
    shutil.copy(DRIVERS / "Bitmap.kt", folder)
    path = {"PATH": f"{tools / 'bin'}{os.pathsep}{os.environ['PATH']}", "CONDA_PREFIX": str(tools)}
    flags = ["-Werror", "-cp", "classes.jar", "-include-runtime", "-d", "main.jar"]
    output("kotlinc", *flags, *folder.glob("*.kt"), cwd=folder, **path)
    java = ["java", f"-Donnxruntime.native.path={native}", "-Dstdout.encoding=UTF-8", "-cp", "main.jar:classes.jar"]
    return output(*java, "MainKt", cwd=folder, LD_LIBRARY_PATH=str(native), **path)
