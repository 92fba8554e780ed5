"""What a model says about itself beside its arithmetic: its features, its labels and its authorship."""

from ...errors import Error
from ...mil.ir import Function, Program
from .classifier import find_classifier, restore_classify
from .description import FunctionDescription, ModelDescription
from .features import describe_inputs, describe_outputs


def described_program(functions: dict[str, Function], description: ModelDescription, where: str) -> Program:
    """The last step of every reader: gives the functions, in place, what the description says about them."""
    preferred = [name for name in (description.default_function, "main") if name in functions]
    default = preferred[0] if preferred else next(iter(functions))
    try:
        for name, function in functions.items():
            fallback = description.main if name == default else FunctionDescription()
            _describe(function, description.functions.get(name, fallback), description)
    except Error as error:
        error.where = error.where or where
        raise
    return Program("model", functions, default, description.metadata)


def _describe(function: Function, description: FunctionDescription, model: ModelDescription) -> None:
    if model.labels and description.label_output and description.label_output not in function.output_names:
        restore_classify(function, description, model)
    describe_inputs(function, description)
    describe_outputs(function, description)
    function.classifier = find_classifier(function)
