"""Run coremltools' MIL op tests with mil2onnx standing in for Core ML."""

import sys
from pathlib import Path

from . import command
from .excuses import EXCUSES

_CASES_PER_TEST = 16
_FEWEST_CASES = 3150


def main() -> int:
    args = command.parse(command.parser("python -m tests.apple", __doc__, _CASES_PER_TEST))

    from coremltools.converters.mil.mil import ops

    from .coverage import missing_ops
    from .judge import Judge

    report = command.run(args, Judge(args.provider, args.save), Path(ops.__file__).with_name("tests"), EXCUSES)
    report.problems += [f"coremltools has {op}, and mil2onnx does not" for op in missing_ops()]
    return command.finish(args, report, _FEWEST_CASES)


if __name__ == "__main__":
    sys.exit(main())
