"""Small models in each container, with answers that can be worked by hand."""

import json

import numpy as np

from tests.support import program_text

from . import build as b

# y = x @ WEIGHT.T + offset
WEIGHT = np.array([[1, 2, 3], [-1, 0, 0.5]], "<f4")
WEIGHT_FILE, _ = b.weight_file(("fp32", WEIGHT.tobytes()))
INPUTS, ANSWER = {"x": np.array([[1, 1, 2]], "f4"), "offset": np.array([10], "f4")}, [[19, 10]]

_AUTHOR = (100, b.message((1, "Adds up"), (2, "2.1"), (3, "Zoë"), (4, "MIT"), (100, b.message((1, "k"), (2, "v")))))
LINEAR_DESCRIPTION = b.description({"x": b.array(1, 3), "offset": b.array(1)}, {"y": b.array(1, 2)}, _AUTHOR)
LINEAR_JSON = json.dumps(
    [
        {
            **{"shortDescription": "Adds up", "version": "2.1", "author": "Zoë", "license": "MIT"},
            "userDefinedMetadata": {"k": "v"},
            "inputSchema": [{"name": name, "shortDescription": f"about {name}"} for name in ("x", "offset")],
            "outputSchema": [{"name": "y", "type": "MultiArray"}],
        }
    ],
    ensure_ascii=False,
)
LINEAR_PROTOBUF = b.program(
    LINEAR_DESCRIPTION,
    main=b.function(
        {"x": b.tensor("fp32", 1, 3), "offset": b.tensor("fp32", 1)},
        [
            b.const("w", b.tensor("fp32", 2, 3), b.stored(b.tensor("fp32", 2, 3), 64)),
            b.op("linear", {"h": b.tensor("fp32", 1, 2)}, x="x", weight="w"),
            b.op("add", {"y": b.tensor("fp32", 1, 2)}, x="h", y="offset"),
        ],
        ["y"],
    ),
)


def linear_text(path=b.WEIGHTS):
    body = f"""
        tensor<fp32, [2, 3]> w = const()[name = string("w"), val = {b.blob("tensor<fp32, [2, 3]>", path=path)}];
        tensor<fp32, [1, 2]> h = linear(weight = w, x = x)[name = string("h")];
        tensor<fp32, [1, 2]> y = add(x = h, y = offset)[name = string("y")];
    """
    return program_text("tensor<fp32, [1]> offset, tensor<fp32, [1, 3]> x", body, "y")


COMPILED = {"model.mil": linear_text(), "weights/weight.bin": WEIGHT_FILE}
PACKAGE = b.package(LINEAR_PROTOBUF, WEIGHT_FILE)


def _classifier_description():
    outputs = {"label": b.STRING, "scores": b.SCORES}
    return b.description({"picture": b.image(1, 1, colorspace=30)}, outputs, (11, "label"), (12, "scores"))


def classifier(form, classes):
    """The three channels of a one-pixel picture are the probabilities."""
    if form == "package":
        ops = [
            b.op("reshape", {"p": b.tensor("fp32", 1, 3)}, x="picture", shape=b.value([1, 3], "int32")),
            b.op(
                "classify",
                {"label": b.tensor("string"), "scores": b.DICTIONARY},
                probabilities="p",
                classes=b.labels(classes),
            ),
        ]
        main = b.function({"picture": b.tensor("fp32", 1, 3, 1, 1)}, ops, ["label", "scores"])
        return b.package(b.program(_classifier_description(), main=main))
    body = "tensor<fp32, [1, 3]> p = reshape(shape = tensor<int32, [2]>([1, 3]), x = picture);"
    files = {"model.mil": program_text("tensor<fp32, [1, 3, 1, 1]> picture", body, "p")}
    if form == "coremldata":
        return files | {"coremldata.bin": b.coremldata(502, _classifier_description(), classes=classes, source="p")}
    summary = {
        "inputSchema": [{"name": "picture", "type": "Image", "colorspace": "BGR", "width": "1", "height": "1"}],
        "outputSchema": [
            {"name": "label", "type": "String" if isinstance(classes[0], str) else "Int64"},
            {"name": "scores", "type": "Dictionary"},
        ],
        "classLabels": classes,
    }
    return files | {"metadata.json": json.dumps([summary])}


def detector(form, per_class=True, rows=(0, -1)):
    """A program that passes on N x 2 scores and N x 4 boxes, then suppression at IoU 0.5 and confidence 0.25."""
    raw = {"c": b.array(1, 2), "b": b.array(1, 4)}
    kept = {"confidence": b.array(ranges=[rows, (2, 2)]), "coordinates": b.array(ranges=[rows, (4, 4)])}
    given = {"scores": b.array(5, 2, ranges=[(0, 99), (2, 2)]), "boxes": b.array(5, 4, ranges=[(0, 99), (4, 4)])}
    whole = b.description(given | {"iou": b.DOUBLE, "least": b.DOUBLE}, kept)
    names = enumerate(["c", "b", "iou", "least"], 200), enumerate(kept, 210)
    settings = (1, b.message((1, per_class))), (100, b.message((1, ["cat", "dog"]))), (110, 0.5), (111, 0.25)
    suppression = b.model(b.description(raw, kept), 610, b.message(*settings, *names[0], *names[1]))
    if form == "package":
        types = {"scores": b.tensor("fp32", None, 2), "boxes": b.tensor("fp32", None, 4)}
        ops = [b.op("identity", {name[0].replace("s", "c"): type}, x=name) for name, type in types.items()]
        first = b.program(b.description(given, raw), main=b.function(types, ops, ["c", "b"]))
        return b.package(b.pipeline(whole, first, suppression))
    body = "tensor<fp32, [?, 2]> c = identity(x = scores);\ntensor<fp32, [?, 4]> b = identity(x = boxes);"
    files = {
        "model0/model.mil": program_text("tensor<fp32, [?, 4]> boxes, tensor<fp32, [?, 2]> scores", body, "c, b"),
        "model1/coremldata.bin": b.coremldata(610, spec=suppression),
    }
    return files | ({"coremldata.bin": b.coremldata(202, whole)} if form == "compiled" else {})


def _scaling(factor, shape):
    type = b.tensor("fp32", *shape)
    return b.function({"x": type}, [b.op("mul", {"y": type}, x="x", y=b.value(factor))], ["y"])


def _listed(name, x):
    return b.message((1, name), (2, b.features({"x": x})), (3, b.features({"y": b.array()})))


MULTIFUNCTION = b.program(
    b.message(
        (20, _listed("double", b.array(2, ranges=[(1, -1)]))),
        (20, _listed("triple", b.array(2, enumerated=[(2,), (4,)], default=7.0))),
        (21, "triple"),
    ),
    double=_scaling(2, [None]),
    triple=_scaling(3, [None]),
)

_ONE = b.tensor("fp16", 1)
# Doubles x until it is 10 or more, and adds the result to a state.
LOOP = b.program(
    b.description({"x": b.array(1)}, {"y": b.array(1)}, (13, b.features({"sum": b""}))),
    main=b.function(
        {"sum": b.state(_ONE), "x": _ONE},
        [
            b.op(
                "while_loop",
                {"large": _ONE},
                [
                    b.block(
                        [b.op("less", {"go": b.tensor("bool", 1)}, x="v", y=b.value(10, "fp16"))], ["go"], {"v": _ONE}
                    ),
                    b.block([b.op("add", {"next": _ONE}, x="v", y="v")], ["next"], {"v": _ONE}),
                ],
                loop_vars=["x"],
            ),
            b.op("read_state", {"old": _ONE}, input="sum"),
            b.op("add", {"y": _ONE}, x="old", y="large"),
            b.op("write_state", {}, input="sum", data="y"),
        ],
        ["y"],
    ),
)


def compressed_text(width=64):
    """One linear layer for each way to store a weight. Its outputs are named after them."""
    n, offsets = width, iter(range(64, 1 << 20, 64))
    dense, mask, some = f"tensor<fp32, [{n}, {n}]>", f"tensor<uint1, [{n}, {n}]>", n * n // 3

    def part(dtype, *shape):
        return b.blob(f"tensor<{dtype}, {list(shape)}>", next(offsets))

    shape, scale = f"shape = tensor<uint32, [2]>([{n}, {n}])", part("fp32", n, 2)
    weights = {
        "plain": f"const()[val = {part('fp32', n, n)}]",
        "cast": f'constexpr_cast()[output_dtype = string("fp32"), source_val = {part("fp16", n, n)}]',
        "affine": f"constexpr_affine_dequantize()[axis = int32(0), quantized_data = {part('uint8', n, n)}, "
        f"scale = {part('fp32', n)}, zero_point = {part('uint8', n)}]",
        "known_scale": f"constexpr_affine_dequantize()[axis = int32(0), quantized_data = {part('int8', n, n)}, "
        f"scale = fp32({0.05 / n**0.5}), zero_point = int8(0)]",
        "blocks": f"constexpr_blockwise_shift_scale(data = {part('int4', n, n)}, scale = {scale})",
        "packed_palette": f"constexpr_lut_to_dense()[indices = {part('uint8', n * n * 6 // 8)}, "
        f"lut = {part('fp32', 64)}, {shape}]",
        "vectors": f"constexpr_lut_to_dense(indices = {part('uint3', n // 2, n)}, lut = {part('fp32', 2, 1, 8, 2)}, "
        "vector_axis = int32(0))",
        "packed_sparse": f"constexpr_sparse_to_dense()[mask = {part('uint8', n * n // 8)}, "
        f"nonzero_data = {part('fp32', some)}, {shape}]",
        "quantized_palette": f"constexpr_lut_to_dense(indices = {part('uint4', n, n)}, lut = table)",
        "sparse_palette": "constexpr_sparse_to_dense(mask = m1, nonzero_data = d1)",
        "sparse_blocks": "constexpr_sparse_to_dense(mask = m2, nonzero_data = d2)",
    }
    lines = [
        f"tensor<fp32, [1, 1, 16, 1]> table = constexpr_blockwise_shift_scale(data = {part('int8', 1, 1, 16, 1)}, "
        f"scale = {part('fp32', 1, 1, 1, 1)});",
        f"{mask} m1, tensor<fp32, [{some}]> d1 = constexpr_lut_to_sparse(indices_mask = {part('uint1', n, n)}, "
        f"indices_nonzero_data = {part('uint2', some)}, lut = {part('fp32', 1, 1, 4, 1)});",
        f"{mask} m2, tensor<fp32, [{some}]> d2 = constexpr_sparse_blockwise_shift_scale("
        f"data_mask = {part('uint1', n, n)}, nonzero_data = {part('uint4', some)}, offset = {part('uint4', n, 1)}, "
        f"scale = {part('fp32', n, 1)});",
    ]
    for name, weight in weights.items():
        lines += [f"{dense} {name}_w = {weight};", f"tensor<fp32, [8, {n}]> {name} = linear(weight = {name}_w, x = x);"]
    return program_text(f"tensor<fp32, [8, {n}]> x", "\n".join(lines), ", ".join(weights))


# Most of the syntax, and ops of most families.
VARIED = """program(1.0)
[buildInfo = dict<tensor<string, []>, tensor<string, []>>({{"coremlc-version", "1"}, {"note", "a // b"}})]
{
    func main<ios18>(state<tensor<fp16, [2]>> kept, tensor<int32, [1, ?]> ids, tensor<fp32, [1, 2, 4, 4]> x) \
[CoreML_InputDefaultValues = dict<string, fp32>({{"x", 1.5}}), \
FlexibleShapeInformation = tuple<tuple<string, dict<string, tensor<int32, [?]>>>, \
tuple<string, dict<string, list<tensor<int32, [2]>, ?>>>>((("DefaultShapes", {{"ids", [1, 3]}}), \
("RangeDims", {{"ids", [[1, 1], [1, 8]]}})))] {
        tensor<fp32, [2, 2, 1, 1]> w = const()[name = string("w"), \
val = tensor<fp32, [2, 2, 1, 1]>([[[[0x1p+0]], [[-0x1.8p-1]]], [[[0.5]], [[2]]]])];
        tensor<fp32, [1, 2, 3, 3]> c = conv(pad = tensor<int32, [4]>([1, 1, 0, 2]), pad_type = string("custom"), \
strides = tensor<int32, [2]>([2, 2]), weight = w, x = x)[name = tensor<string, []>("c")];
        tensor<fp32, [1, 2, 2, 2]> p = max_pool(kernel_sizes = tensor<int32, [2]>([2, 2]), \
pad_type = string("valid"), x = c);
        tensor<fp32, [1, 2, 4, 4]> u = upsample_nearest_neighbor(scale_factor_height = int32(2), \
scale_factor_width = int32(2), x = p);
        tensor<fp32, [4, 8]> r = reshape(shape = tensor<int32, [2]>([4, -1]), x = u);
        tensor<fp32, [4, 3]> left, tensor<fp32, [4, 5]> right = split(axis = int32(1), \
split_sizes = tensor<int32, [2]>([3, 5]), x = r);
        tensor<fp32, [3, 5]> m = matmul(transpose_x = bool(true), x = left, y = right);
        tensor<fp32, [5, 3]> t = transpose(perm = tensor<int32, [2]>([1, 0]), x = m);
        tensor<fp32, [5, 3]> n = layer_norm(axes = tensor<int32, [1]>([-1]), epsilon = fp32(0x1.5p-17), x = t);
        tensor<fp32, [1, ?, 3]> g = gather(axis = int32(0), indices = ids, x = n);
        tensor<fp32, [1, ?, 6]> j = concat(axis = int32(-1), values = (g, g));
        tensor<fp32, [1, ?, 6]> softmax = softmax(x = j);
        tensor<fp32, [2]> s = slice_by_index(begin = tensor<int32, [2]>([1, 0]), end = tensor<int32, [2]>([2, 2]), \
squeeze_mask = tensor<bool, [2]>([true, false]), x = n);
        fp32 total = reduce_sum(x=s);
        bool positive = greater(x = total, y = fp32(-inf));
        tensor<fp32, [2]> either = cond(pred = positive)[name = string("either")]
            { tensor<fp32, [2]> a = abs(x = s); } -> (a)
            { tensor<fp32, [2]> b = clip(alpha = fp32(0), beta = fp32(inf), x = s); } -> (b);
        tensor<fp16, [2]> half = cast(dtype = string("fp16"), x = either);
        tensor<fp16, [2]> before = read_state(input = kept);
        write_state(data = half, input = kept);
    } -> (softmax, half, before);
}"""
