"""Follows a guide in docs/ as a reader would: every command and code block, in order, in one folder."""

import contextlib
import re
import shlex
import subprocess
import sys

from mil2onnx.cli import main
from tests.support import ROOT


def sections(page):
    """Heading -> its blocks, as pairs of a language and code."""
    parts = re.split(r"^## (.+)$", (ROOT / "docs" / page).read_text("utf-8"), flags=re.M)
    blocks = (re.findall(r"^```(\w*)\n(.*?)^```", text, flags=re.M | re.S) for text in parts[2::2])
    return dict(zip(parts[1::2], blocks, strict=True))


def follow(page, folder, leave_out=(), in_process=False):
    """Returns the names that the Python defined; other languages are left out.

    `in_process` spares each command the start of Python.
    """
    names, chosen = {}, sections(page)
    for heading in leave_out:
        del chosen[heading]
    with contextlib.chdir(folder):
        for heading, blocks in chosen.items():
            for language, code in blocks:
                if language == "python":
                    exec(compile(code, f"{page}: {heading}", "exec"), names)
                for line in code.splitlines() if language == "sh" else ():
                    program, *arguments = shlex.split(line)
                    print(f"$ {line}", flush=True)
                    if in_process:
                        assert (program, main(arguments)) == ("mil2onnx", 0)
                    else:
                        subprocess.run([sys.executable, "-m", program, *arguments], check=True)
    return names
