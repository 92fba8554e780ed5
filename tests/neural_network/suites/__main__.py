"""Run one of coremltools' suites on NeuralNetwork models, with mil2onnx standing in for Core ML."""

import os
import sys
from pathlib import Path
from typing import NamedTuple

from ...apple import command
from . import excuses


class Suite(NamedTuple):
    path: str  # in the coremltools package
    excuses: list
    cases_per_test: int
    fewest_cases: int
    fewest_kinds: int  # of layer, in the cases that pass


SUITES = {
    "layers": Suite("test/neural_network/test_numpy_nn_layers.py", excuses.LAYERS, 16, 125, 130),
    "ops": Suite("converters/mil/mil/ops/tests/iOS14", excuses.OPS, 16, 650, 110),
    "torch": Suite("converters/mil/frontend/torch/test/test_torch_ops.py", excuses.TORCH, 4, 1050, 100),
}


def main() -> int:
    name = next((word for word in sys.argv[1:2] if word in SUITES), "layers")
    parser = command.parser("python -m tests.neural_network.suites", __doc__, SUITES[name].cases_per_test)
    parser.add_argument("suite", choices=SUITES, help="give it before the options")
    args = command.parse(parser)
    os.environ["PYMIL_TEST_TARGETS"] = "neuralnetwork"

    import coremltools

    from .judges import JUDGES
    from .messages import differences

    suite, judge = SUITES[args.suite], JUDGES[args.suite](args.provider, args.save)
    report = command.run(args, judge, Path(coremltools.__file__).parent / suite.path, suite.excuses)
    print(f"{judge.predictions:,} predictions; the cases that pass have {len(report.per_op)} kinds of layer")
    report.problems += differences()
    if args.is_whole and args.provider and len(report.per_op) < suite.fewest_kinds:
        report.problems.append(f"a whole run has at least {suite.fewest_kinds} kinds of layer")
    return command.finish(args, report, suite.fewest_cases)


if __name__ == "__main__":
    sys.exit(main())
