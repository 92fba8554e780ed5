"""Run coremltools' PyTorch op tests with mil2onnx standing in for Core ML."""

import sys
from pathlib import Path

from ..apple import command

_CASES_PER_TEST = 4
_FEWEST_CASES = 1000


def main() -> int:
    parser = command.parser("python -m tests.frontend", __doc__, _CASES_PER_TEST)
    parser.add_argument("--export", action="store_true", help="capture models with torch.export, not TorchScript")
    args = command.parse(parser)

    from .judge import TorchJudge, torch_utils

    judge = TorchJudge(args.provider, args.save, args.export)
    report = command.run(args, judge, Path(torch_utils.__file__).with_name("test_torch_ops.py"))
    print(f"{judge.variants:,} networks also passed in another opset, {judge.flexible:,} of them with flexible shapes")
    return command.finish(args, report, _CASES_PER_TEST, 1 if args.export else _FEWEST_CASES)


if __name__ == "__main__":
    sys.exit(main())
