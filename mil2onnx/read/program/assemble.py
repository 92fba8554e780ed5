"""Syntax to IR: resolves names, and has the builder bind and check each op."""

from collections.abc import Callable

from ...errors import Error, InvalidModelError, UnsupportedError
from ...mil import limits
from ...mil.build import Builder
from ...mil.constants import Immediate
from ...mil.description import Repair
from ...mil.ir import Block, Function, Op, Value
from ...mil.ops import SCHEMAS
from ...mil.sizes import Outline
from ...mil.types import IOS15, IOS16, IOS17, IOS18, IOS26, ListType, TensorType, Type, with_new_sizes
from ..containers.files import NEST_LESS
from ..context import Context
from ..metadata.classifier import read_classify
from .attributes import input_features
from .stored_settings import resolve_stored_settings
from .syntax import DAMAGED, Argument, Body, Declaration, Definition, Literal, Statement

# Text has the names that start with "ios", and protobufs the others.
_OPSETS = {
    "ios15": IOS15,
    "ios16": IOS16,
    "ios17": IOS17,
    "ios18": IOS18,
    "ios19": IOS26,
    "ios26": IOS26,
    "coreml5": IOS15,
    "coreml6": IOS16,
    "coreml7": IOS17,
    "coreml8": IOS18,
    "coreml9": IOS26,
}
# Apple's compiler puts these at a function's ends. They change only how a tensor lies in memory.
_BUFFER_COPIES = ("tensor_buffer_to_tensor", "tensor_to_tensor_buffer")


def assemble(definitions: list[Definition], context: Context, locate: Callable[[int], str]) -> dict[str, Function]:
    """`locate` turns a place into the text that an error shows for it."""
    if not definitions:
        raise InvalidModelError("the program has no function", where=context.where, hint=DAMAGED)
    functions: dict[str, Function] = {}
    for definition in definitions:
        where = locate(definition.body.place)
        if definition.name in functions:
            problem = f"function '{definition.name}' is defined twice"
            raise InvalidModelError(problem, where=where, hint="rename one of them")
        builder = Builder(_opset(definition.opset, f"function '{definition.name}'", where), where)
        try:
            functions[definition.name] = _Assembler(builder, context, locate).function(definition)
        except Error as error:
            error.where = error.where or builder.where
            raise
    return functions


def _opset(name: str, user: str, where: str) -> int:
    if name.lower() not in _OPSETS:
        raise UnsupportedError(
            f"{user} uses the unknown opset '{name}'",
            where=where,
            hint="ios15 to ios26 are supported; export with a minimum_deployment_target in that range",
        )
    return _OPSETS[name.lower()]


class _Assembler:
    """Assembles one function. It keeps the builder's `where` at the statement that it is working on."""

    def __init__(self, builder: Builder, context: Context, locate: Callable[[int], str]) -> None:
        self._builder, self._context, self._locate = builder, context, locate
        self._scopes: list[dict[str, Value]] = []
        self._repairs: list[Repair] = []

    def function(self, definition: Definition) -> Function:
        features = input_features(definition.attributes)
        # A value that is returned twice is one output: outputs are known by name.
        output_names = list(dict.fromkeys(definition.body.outputs))
        body = self._block(definition.body._replace(outputs=output_names))
        for value in body.outputs:
            if not isinstance(value.type, TensorType):
                raise UnsupportedError(f"the output '{value.name}' is a {value.type}", hint="return tensors only")
        for value in body.inputs:
            if isinstance(value.type, ListType):
                raise UnsupportedError(f"the input '{value.name}' is a {value.type}", hint="take tensors only")
        return Function(
            definition.name, self._builder.opset, body, output_names, features, repairs=tuple(self._repairs)
        )

    def _block(self, body: Body) -> Block:
        if len(self._scopes) > limits.MAX_NESTING:
            raise UnsupportedError(f"blocks are nested deeper than the limit of {limits.MAX_NESTING}", hint=NEST_LESS)
        self._scopes.append({})
        inputs = [self._define(_variable(declaration)) for declaration in body.inputs]
        ops = []
        for statement in body.statements:
            self._builder.where = self._locate(statement.place)
            if statement.kind == "const":
                self._define(self._const(statement))
            else:
                op = self._op(statement)
                ops.append(op)
                for output in op.outputs:
                    self._define(output)
        self._builder.where = self._locate(body.end_place)
        outputs = [self._lookup(name) for name in body.outputs]
        self._scopes.pop()
        return Block(inputs, ops, outputs)

    def _define(self, value: Value) -> Value:
        scope = self._scopes[-1]
        if value.name in scope:
            raise InvalidModelError(f"'{value.name}' is defined twice", hint="give each value a name of its own")
        scope[value.name] = value
        return value

    def _lookup(self, name: str) -> Value:
        for scope in reversed(self._scopes):
            if name in scope:
                return scope[name]
        raise InvalidModelError(f"'{name}' is not defined", hint="a value must be defined before it is used")

    def _constant(self, name: str, literal: Literal) -> Value:
        if isinstance(literal, Immediate):
            return Value(name, literal.type, literal)
        stored = self._context.weights.constant(self._context.folder, literal, name, self._builder.where)
        return Value(name, literal.type, stored)

    def _const(self, statement: Statement) -> Value:
        values = statement.arguments.get("val", ())
        if len(statement.results) != 1 or len(values) != 1 or isinstance(values[0], str) or statement.blocks:
            raise InvalidModelError("const needs one result and the attribute 'val'", hint=DAMAGED)
        name, declared_type = statement.results[0]
        literal = values[0]
        if not _declares(declared_type, literal.type):
            problem = f"const '{name}' is declared {declared_type or 'a dictionary'}, but its value is {literal.type}"
            raise InvalidModelError(problem, hint="the two types must be the same")
        return self._constant(name, literal)

    def _op(self, statement: Statement) -> Op:
        if statement.kind in _BUFFER_COPIES:
            statement = statement._replace(kind="identity", arguments={"x": statement.arguments.get("input", ())})
        arguments = {
            parameter: tuple([self._argument(statement, parameter, argument) for argument in written])
            for parameter, written in statement.arguments.items()
        }
        if statement.kind == "classify":
            return read_classify(self._builder, arguments, [result.name for result in statement.results])
        where = self._builder.where
        blocks = [self._block(body) for body in statement.blocks]
        self._builder.where = where
        outputs = [_variable(result) for result in statement.results]
        if schema := SCHEMAS.get(statement.kind):
            resolve_stored_settings(schema, arguments, outputs, self._context.weights)
        function_opset = self._builder.opset
        if statement.opset:
            self._builder.opset = _opset(statement.opset, statement.kind, where)
        declared = [value.outline for value in outputs]
        op = self._builder.statement(statement.kind, arguments, outputs, blocks)
        self._builder.opset = function_opset
        if op.kind == "select" and _outgrows(op.output.outline, declared[0]):  # see `mil/infer/redeclare.py`
            self._repairs.append(Repair("select_shape", op.name, where))
        return op

    def _argument(self, statement: Statement, parameter: str, argument: Argument) -> Value:
        if isinstance(argument, str):
            return self._lookup(argument)
        op_name = statement.results[0].name if statement.results else statement.kind
        return self._constant(f"{op_name}_{parameter}", argument)


def _variable(declaration: Declaration) -> Value:
    name, type = declaration
    if type is None:
        raise UnsupportedError(f"'{name}' is not a tensor, a list of tensors or a state", hint="use a tensor")
    return Value(name, with_new_sizes(type))


def _outgrows(actual: Outline, declared: Outline) -> bool:
    """A size that was left unknown is no mistake."""
    if len(actual) != len(declared):
        return True
    return any(size not in (None, real) for real, size in zip(actual, declared, strict=True))


def _declares(declared_type: Type | None, literal_type: TensorType) -> bool:
    """A constant list of scalars is read as a vector."""
    if isinstance(declared_type, ListType):
        return literal_type.rank == 1 and declared_type.element == TensorType(literal_type.dtype, ())
    return declared_type is literal_type or declared_type == literal_type
