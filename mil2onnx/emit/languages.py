"""What differs between the languages that a class can be written in. Each also has a template."""

import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from . import identifiers


@dataclass(frozen=True)
class Element:
    """How a language holds one of the model's element types. fp16 is fp32 to the caller."""

    scalar: str
    array: str
    runtime: str  # what its binding of ONNX Runtime calls the type
    suffix: str = ""  # of a literal


@dataclass(frozen=True)
class Language:
    name: str
    elements: Mapping[str, Element]
    reserved: frozenset[str]  # keywords, and the template's own names
    string: Callable[[str], str]
    comment: Callable[[str], str]
    infinity: str
    not_a_number: str
    # Whether its binding feeds an input that has an initializer for a default.
    overrides_defaults: bool = False

    def literal(self, number: float, dtype: str) -> str:
        element = self.elements[dtype]
        if math.isnan(number):
            return self.not_a_number.format(element.scalar)
        if math.isinf(number):
            return "-" * (number < 0) + self.infinity.format(element.scalar)
        if element.scalar.lower() in ("bool", "boolean"):
            return "true" if number else "false"
        return f"{number if dtype.startswith('fp') else int(number)}{element.suffix}"


def _elements(table: str) -> dict[str, Element]:
    return {dtype: Element(*rest) for dtype, *rest in map(str.split, table.strip().splitlines())}


_TYPESCRIPT = Language(
    "TypeScript",
    _elements("""
        fp16    number  Float32Array    float16
        fp32    number  Float32Array    float32
        fp64    number  Float64Array    float64
        int8    number  Int8Array       int8
        uint8   number  Uint8Array      uint8
        int16   number  Int16Array      int16
        uint16  number  Uint16Array     uint16
        int32   number  Int32Array      int32
        uint32  number  Uint32Array     uint32
        int64   bigint  BigInt64Array   int64   n
        uint64  bigint  BigUint64Array  uint64  n
        bool    number  Uint8Array      bool
        string  string  string[]        string
    """),
    frozenset(
        """any as await bigint boolean break case catch class const continue debugger default delete do else enum export
        extends false finally for function if implements import in instanceof interface let never new null number object
        package private protected public return static string super switch symbol this throw true try typeof undefined
        unknown var void while with yield
        Array Box Error ImageData Map Math Number Object Promise Record Tensor ort""".split()
    ),
    identifiers.string,
    identifiers.block_comment,
    "Infinity",
    "NaN",
)
_KOTLIN = Language(
    "Kotlin",
    _elements("""
        fp16    Float    FloatArray     Short  f
        fp32    Float    FloatArray     Float  f
        fp64    Double   DoubleArray    Double
        int8    Byte     ByteArray      Byte
        uint8   Byte     ByteArray      Byte
        int16   Short    ShortArray     Short
        int32   Int      IntArray       Int
        int64   Long     LongArray      Long   L
        bool    Boolean  BooleanArray   Byte
        string  String   Array<String>  String
    """),
    frozenset(
        """as break class continue do else false for fun if in interface is it null object package return super this
        throw true try typealias typeof val var when while
        boxes dims environment feeds outputs result session state
        Array AutoCloseable Bitmap Box Float Int List Long Map Outputs State String Tensor""".split()
    ),
    functools.partial(identifiers.string, also_escaped="$"),
    identifiers.block_comment,
    "{}.POSITIVE_INFINITY",
    "{}.NaN",
)
_CSHARP = Language(
    "C#",
    _elements("""
        fp16    float   float[]   Float16  f
        fp32    float   float[]   float    f
        fp64    double  double[]  double
        int8    sbyte   sbyte[]   sbyte
        uint8   byte    byte[]    byte
        int16   short   short[]   short
        uint16  ushort  ushort[]  ushort
        int32   int     int[]     int
        uint32  uint    uint[]    uint
        int64   long    long[]    long
        uint64  ulong   ulong[]   ulong
        bool    bool    bool[]    bool
        string  string  string[]  string
    """),
    frozenset(
        """abstract as base bool break byte case catch char checked class const continue decimal default delegate do
        double else enum event explicit extern false finally fixed float for foreach goto if implicit in int interface
        internal is lock long namespace new null object operator out override params private protected public readonly
        ref return sbyte sealed short sizeof stackalloc static string struct switch this throw true try typeof uint
        ulong unchecked unsafe ushort using var virtual void volatile while
        dims feed feeds options outputs results state
        Array Box Boxes ByLabel Checked DimsOf Dispose Enumerable Equals Feed FeedText Filled Finalize Float16
        FromPicture GetHashCode GetType InputNames Labels Limit Load MakeState Math MemberwiseClone OutputNames
        Outputs Picture Predict Read ReadText ReferenceEquals State Tensor ToBoxes ToHalves
        ToPicture ToString""".split()
    ),
    identifiers.string,
    identifiers.xml_comment,
    "{}.PositiveInfinity",
    "{}.NaN",
    overrides_defaults=True,
)

LANGUAGES = {".ts": _TYPESCRIPT, ".kt": _KOTLIN, ".cs": _CSHARP}
