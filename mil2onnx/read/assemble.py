"""Syntax to IR: resolves names, binds arguments to schemas and checks each op."""

from pathlib import Path

from .. import blob
from ..errors import Error, InvalidModelError, MissingWeightsError, UnsupportedError
from ..mil import limits
from ..mil.build import Builder
from ..mil.constants import Constant, Immediate
from ..mil.ir import Block, Function, Op, Value
from ..mil.ops import SCHEMAS
from ..mil.schema import Schema
from ..mil.types import IOS15, IOS16, IOS17, IOS18, IOS26, ListType, TensorType
from . import classifier, features, settings
from .blobs import WeightFiles
from .idioms import keep_expanded_axes
from .syntax import Body, Declaration, Definition, Literal, Statement

_OPSETS = {
    **{"ios15": IOS15, "ios16": IOS16, "ios17": IOS17, "ios18": IOS18, "ios19": IOS26, "ios26": IOS26},
    **{"coreml5": IOS15, "coreml6": IOS16, "coreml7": IOS17, "coreml8": IOS18, "coreml9": IOS26},
}
_DAMAGED = "the program is damaged or was edited; export or copy it again"


def assemble(definitions: list[Definition], prefix: str, folder: Path, weights: WeightFiles) -> dict[str, Function]:
    """`prefix` and a statement's place make its location. `folder` is what @model_path stands for."""
    functions: dict[str, Function] = {}
    for definition in definitions:
        assembler = _Assembler(prefix, folder, weights, f"{prefix}{definition.body.place}")
        try:
            if definition.name in functions:
                raise InvalidModelError(f"function '{definition.name}' is defined twice", hint="rename one of them")
            functions[definition.name] = assembler.function(definition)
        except Error as error:
            error.where = error.where or assembler.where
            raise
    if not functions:
        raise InvalidModelError("the program has no function", where=prefix.rpartition(":")[0], hint=_DAMAGED)
    return functions


class _Assembler:
    def __init__(self, prefix: str, folder: Path, weights: WeightFiles, where: str) -> None:
        self.prefix, self.folder, self.weights, self.where = prefix, folder, weights, where
        self.opset = IOS15
        self.scopes: list[dict[str, Value]] = []
        self.builder = Builder(IOS15)

    def function(self, definition: Definition) -> Function:
        if definition.opset.lower() not in _OPSETS:
            raise UnsupportedError(
                f"function '{definition.name}' uses the unknown opset '{definition.opset}'",
                hint="ios15 to ios26 are supported; export with a minimum_deployment_target in that range",
            )
        self.opset = self.builder.opset = _OPSETS[definition.opset.lower()]
        attributes = features.from_attributes(definition.attributes)
        # A value that is returned twice is one output: outputs are known by name.
        names = list(dict.fromkeys(definition.body.outputs))
        body = self._block(definition.body._replace(outputs=names))
        for value in body.outputs:
            if not isinstance(value.type, TensorType):
                raise UnsupportedError(f"the output '{value.name}' is a {value.type}", hint="return tensors only")
        for value in body.inputs:
            if isinstance(value.type, ListType):
                raise UnsupportedError(f"the input '{value.name}' is a {value.type}", hint="take tensors only")
        return Function(definition.name, self.opset, body, names, attributes)

    def _block(self, body: Body) -> Block:
        if len(self.scopes) > limits.MAX_NESTING:
            raise UnsupportedError(f"blocks are nested deeper than the limit of {limits.MAX_NESTING}", hint=_DAMAGED)
        self.scopes.append({})
        inputs = [self._define(self._variable(declaration)) for declaration in body.inputs]
        ops = []
        for statement in body.statements:
            self.where = f"{self.prefix}{statement.place}"
            if statement.kind == "const":
                self._define(self._const(statement))
            else:
                op = self._op(statement)
                ops += [*keep_expanded_axes(op), op] if op.kind == "tile" else [op]
                for output in op.outputs:
                    self._define(output)
        self.where = f"{self.prefix}{body.end}"
        outputs = [self._lookup(name) for name in body.outputs]
        self.scopes.pop()
        return Block(inputs, ops, outputs)

    @staticmethod
    def _variable(declaration: Declaration) -> Value:
        name, type = declaration
        if type is None:
            raise UnsupportedError(f"'{name}' is not a tensor, a list of tensors or a state", hint="use a tensor")
        return Value(name, type)

    def _define(self, value: Value) -> Value:
        if self.scopes[-1].setdefault(value.name, value) is not value:
            raise InvalidModelError(f"'{value.name}' is defined twice", hint="give each value a name of its own")
        return value

    def _lookup(self, name: str) -> Value:
        for scope in reversed(self.scopes):
            if name in scope:
                return scope[name]
        raise InvalidModelError(f"'{name}' is not defined", hint="a value must be defined before it is used")

    def _constant(self, literal: Literal, name: str) -> Constant:
        if isinstance(literal, Immediate):
            return literal
        return self.weights.stored(self.folder, literal, name, self.where)

    def _const(self, statement: Statement) -> Value:
        given = statement.arguments.get("val", ())
        if len(statement.results) != 1 or len(given) != 1 or isinstance(given[0], str) or statement.blocks:
            raise InvalidModelError("const needs one result and the attribute 'val'", hint=_DAMAGED)
        (name, declared), literal = statement.results[0], given[0]
        if declared is not literal.type and declared != literal.type and not _is_list_of(declared, literal.type):
            problem = f"const '{name}' is declared {declared or 'a dictionary'}, but its value is {literal.type}"
            raise InvalidModelError(problem, hint="the two types must be the same")
        return Value(name, literal.type, self._constant(literal, name))

    def _op(self, statement: Statement) -> Op:
        kind, where = statement.kind, self.where
        arguments: dict[str, tuple[Value, ...]] = {}
        for parameter, given in statement.arguments.items():
            values = []
            for operand in given:
                if isinstance(operand, str):
                    values.append(self._lookup(operand))
                else:
                    name = f"{statement.results[0][0] if statement.results else kind}_{parameter}"
                    values.append(Value(name, operand.type, self._constant(operand, name)))
            arguments[parameter] = tuple(values)
        if kind == "classify":
            return classifier.bind_classify(arguments, [name for name, _ in statement.results], self.opset, where)
        blocks = [self._block(body) for body in statement.blocks]
        self.where = where
        outputs = [self._variable(result) for result in statement.results]
        schema = SCHEMAS.get(kind)
        for parameter, operands in arguments.items():
            if schema and operands and isinstance(operands[0].constant, blob.Stored):
                self._stored_setting(schema, parameter, operands[0].constant, arguments, outputs)
        self.builder.where = where
        return self.builder.statement(kind, arguments, outputs, blocks)

    def _stored_setting(
        self,
        schema: Schema,
        name: str,
        stored: blob.Stored,
        arguments: dict[str, tuple[Value, ...]],
        outputs: list[Value],
    ) -> None:
        if name not in schema.parameters or not (schema.parameters[name].is_setting or name == "pad"):
            return
        if stored.type.size > limits.MAX_SETTING_ELEMENTS:
            raise InvalidModelError(f"{schema.kind} cannot take {stored.type} as '{name}'", hint=_DAMAGED)
        if self.weights.is_missing(stored.path):
            recovered = settings.recover(schema.kind, name, arguments, outputs)
            if recovered is None:
                raise MissingWeightsError(
                    f"the '{name}' of {schema.kind} is stored in {stored.path}, which is missing",
                    hint="this setting shapes the graph, so nothing can stand in for it; pass `weights_file=FILE`",
                )
            arguments[name] = (Value(stored.name, recovered.type, recovered),)


def _is_list_of(declared: object, held: TensorType) -> bool:
    return isinstance(declared, ListType) and declared.element == TensorType(held.dtype, ()) and held.rank == 1
