"""Run coremltools' PyTorch op tests with mil2onnx standing in for Core ML."""

import os
import sys
from pathlib import Path

from ..apple import command
from .excuses import EXPORT_EXCUSES, FP16_EXCUSES, TORCHSCRIPT_EXCUSES

_CASES_PER_TEST = 4
_FEWEST_CASES = 1400
_FEWEST_FP16_CASES = 1200  # its grids have one precision, not two
_FEWEST_VARIANTS = 1500  # a variant that coremltools refuses is dropped, so this bounds how many can be


def main() -> int:
    parser = command.parser("python -m tests.frontend", __doc__, _CASES_PER_TEST)
    parser.add_argument("--export", action="store_true", help="capture models with torch.export, not TorchScript")
    parser.add_argument(
        "--fp16", action="store_true", help="convert every network in fp16, and hold it to tight limits"
    )
    args = command.parse(parser)
    if args.export and args.fp16:
        parser.error("--fp16 captures with TorchScript")
    if args.fp16:
        os.environ["INCLUDE_MIL_FP32_UNIT_TESTS"] = "0"

    from .fp16 import Fp16Judge
    from .judge import TorchJudge, torch_utils

    judge = (Fp16Judge if args.fp16 else TorchJudge)(args.provider, args.save, args.export)
    excuses = EXPORT_EXCUSES if args.export else TORCHSCRIPT_EXCUSES
    excuses = FP16_EXCUSES if args.fp16 else excuses
    report = command.run(args, judge, Path(torch_utils.__file__).with_name("test_torch_ops.py"), excuses)
    print(f"{judge.variants:,} networks also passed in another opset, {judge.flexible:,} of them with flexible shapes")
    if args.is_whole and not args.export and judge.variants < _FEWEST_VARIANTS:
        report.problems.append(f"only {judge.variants:,} variants passed; a whole run has {_FEWEST_VARIANTS:,} or more")
    fewest = _FEWEST_FP16_CASES if args.fp16 else _FEWEST_CASES
    return command.finish(args, report, 1 if args.export else fewest)


if __name__ == "__main__":
    sys.exit(main())
