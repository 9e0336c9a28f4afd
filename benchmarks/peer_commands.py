"""What each peer needs before the clock starts, and its command line."""

import math
import shlex
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

PEERS = Path(__file__).parent / "peers"
DIGITS = Path(__file__).parent.parent / "tests" / "data" / "digits"
LUMA = np.float32([0.299, 0.587, 0.114])
SCRIPTS = {"OpenCV": "opencv", "ONNX Runtime": "onnxruntime", "PyTorch": "pytorch", "SciPy": "scipy"}


def for_grids(kind, weights, bias, images, size, work, out):
    """`weights` are (F, C, h, w), laid as for correlation."""
    np.savez(work / "bank.npz", weights=weights, bias=bias)
    onnx.save(_graph(kind, weights, bias), work / "bank.onnx")
    commands = {
        name: [sys.executable, PEERS / f"with_{script}.py", kind, work / "bank.npz", out, *images]
        for name, script in SCRIPTS.items()
    }
    for name, write in [("vips", _vips), ("ImageMagick", _imagemagick)]:
        script = work / f"{name}.sh"
        script.write_text(
            "set -e; t=$(mktemp -d); trap 'rm -r \"$t\"' EXIT\n" + write(kind, weights, bias, size, work)
        )
        jobs = [
            shlex.join(["sh", str(script), str(image), str(out / f"{image.stem}.png")]) for image in images
        ]
        (work / f"{name}.jobs").write_text("\n".join(jobs))
        in_parallel = [
            "sh",
            "-c",
            f"xargs -a {shlex.quote(str(work / name))}.jobs -d '\\n' -n 1 -P $(nproc) sh -c",
        ]
        commands[name] = shlex.split(jobs[0]) if len(jobs) == 1 else in_parallel
    return commands


def for_digits(folder, work, table):
    model = onnx.load(f"{DIGITS}.onnx")
    # Exported for one image at a time; a skilled user would free the batch axis.
    for end in (model.graph.input[0], model.graph.output[0]):
        end.type.tensor_type.shape.dim[0].dim_param = "n"
    del model.graph.value_info[:]
    (reshape,) = (node for node in model.graph.node if node.op_type == "Reshape")
    reshape.CopyFrom(helper.make_node("Flatten", reshape.input[:1], reshape.output))
    onnx.save(model, work / "digits.onnx")
    return {
        "ONNX Runtime": [
            sys.executable,
            PEERS / "digits.py",
            "onnxruntime",
            work / "digits.onnx",
            folder,
            table,
        ],
        "PyTorch": [sys.executable, PEERS / "digits.py", "pytorch", f"{DIGITS}.safetensors", folder, table],
    }


def chain(steps, constants, input_type):
    """An ONNX model of (operator, constant inputs, attributes) steps, one after another."""
    names = ["image", *(f"t{index}" for index in range(len(steps)))]
    nodes = [
        helper.make_node(op, [names[at], *more], [names[at + 1]], **keys)
        for at, (op, more, keys) in enumerate(steps)
    ]
    used = {name for _, more, _ in steps for name in more}
    stored = [numpy_helper.from_array(np.ascontiguousarray(constants[name]), name) for name in used]
    source = helper.make_tensor_value_info("image", input_type, ["n", "a", "b", "c"])
    graph = helper.make_graph(nodes, "peer", [source], [onnx.ValueInfoProto(name=names[-1])], stored)
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 18)])


def _graph(kind, weights, bias):
    first, last = ("Transpose", [], {"perm": [0, 3, 1, 2]}), ("Transpose", [], {"perm": [0, 2, 3, 1]})
    floats = ("Cast", [], {"to": TensorProto.FLOAT})
    conv = [first, floats, *[("Conv", ["luma"], {})] * (weights.shape[1] == 1), ("Conv", ["w", "b"], {})]
    steps = {
        "sigmoid": [*conv, ("Sigmoid", [], {})],
        "plain": conv,
        "colour": [
            first,
            floats,
            ("Conv", ["each", "half"], {"group": 3}),
            ("Cast", [], {"to": TensorProto.UINT8}),
            last,
        ],
        "pool": [first, ("MaxPool", [], {"kernel_shape": [2, 2], "strides": [2, 2]}), last],
    }
    constants = {"w": weights[:, ::-1] / 255, "b": bias, "luma": LUMA[::-1].reshape(1, 3, 1, 1)}
    return chain(
        steps[kind],
        constants | {"each": weights.repeat(3, 0), "half": np.float32([0.5] * 3)},
        TensorProto.UINT8,
    )


def _valid(weights, size):
    return weights.shape[2] // 2, size[1] - weights.shape[3] + 1, size[0] - weights.shape[2] + 1


def _vips(kind, weights, bias, size, work):
    png, (half, width, height) = '"$2[compression=1,filter=up,strip]"', _valid(weights, size)

    def matrix(name, values):
        header = f"{values.shape[1]} {values.shape[0]} 1000000000 0"
        np.savetxt(work / name, values.astype(float) * 1e9, "%d", header=header, comments="")
        return shlex.quote(str(work / name))

    if kind == "pool":
        return f'vips rank "$1" $t/a.v 2 2 3; vips crop $t/a.v $t/b.v 1 1 {size[1] - 1} {size[0] - 1}\n' + (
            f"vips embed $t/b.v $t/a.v 0 0 {size[1]} {size[0]}; vips subsample $t/a.v {png} 2 2"
        )
    if kind == "colour":
        whole = np.rint(weights[0, 0] / weights[weights > 0].min())
        np.savetxt(
            work / "k.mat", whole, "%d", header=f"{len(whole)} {len(whole)} {whole.sum():.0f}", comments=""
        )
        return f'vips conv "$1" $t/a.v {shlex.quote(str(work))}/k.mat --precision integer\n' + (
            f"vips crop $t/a.v {png} {half} {half} {width} {height}"
        )
    lines = [f'vips recomb "$1" $t/c0.v {matrix("luma.mat", LUMA[None])}']
    if weights.shape[1] == 3:
        lines = ['vips copy "$1" $t/in.v', *(f"vips extract_band $t/in.v $t/c{c}.v {c}" for c in range(3))]
    for index, kernels in enumerate(weights):
        # The stretch makes sigmoid(z) and tanh(z / 2) the same picture.
        lines += [
            f"vips conv $t/c{c}.v $t/p{c}.v {matrix(f'k{index}_{c}.mat', kernel / 510)}"
            for c, kernel in enumerate(kernels)
        ]
        if kind == "sigmoid":
            lines += [
                'vips sum "$t/p0.v $t/p1.v $t/p2.v" $t/a.v',
                f"vips linear $t/a.v $t/b.v -- 1 {bias[index] / 2}",
            ]
            lines += ["vips math $t/b.v $t/p0.v tanh"]
        lines += [
            f"vips crop $t/p0.v $t/a.v {half} {half} {width} {height}",
            f"vips scale $t/a.v $t/m{index}.v",
        ]
    tiles = " ".join(f"$t/m{index}.v" for index in range(len(weights)))
    return "\n".join(
        [
            *lines,
            f'vips arrayjoin "{tiles}" {png} --across {math.ceil(len(weights) ** 0.5)} '
            "--shim 4 --background 255",
        ]
    )


def _imagemagick(kind, weights, bias, size, work):
    png, half = (
        '-strip -depth 8 -define png:compression-level=1 -define png:compression-filter=2 "$2"',
        weights.shape[2] // 2,
    )

    def correlate(values):
        return f"-morphology Correlate {len(values)}x{len(values)}:" + ",".join(
            f"{value:.7f}" for value in values.flat
        )

    if kind == "pool":
        return f'convert "$1" -morphology Dilate 2x2+1+1:1,1,1,1 -define sample:offset=25 -sample 50% {png}'
    if kind == "colour":
        return f'convert "$1" {correlate(weights[0, 0])} -shave {half}x{half} {png}'
    # Its pixels cannot go below 0, so sums are scaled down and laid around mid-grey.
    channels, reach = weights.shape[1], 2 * np.abs(weights).sum((2, 3)).max()
    words = [
        'convert "$1" -set colorspace RGB',
        "-separate" if channels == 3 else "-grayscale Rec601Luminance",
        "-bias 50%",
    ]
    columns = math.ceil(len(weights) ** 0.5)
    for index, kernels in enumerate(weights):
        parts = " ".join(f"\\( mpr:c{c} {correlate(kernel / reach)} \\)" for c, kernel in enumerate(kernels))
        sigmoid = f"-sigmoidal-contrast {channels * reach}x{50 - 100 * bias[index] / (channels * reach)}%" * (
            kind == "sigmoid"
        )
        tile = f"\\( {parts} -evaluate-sequence mean -shave {half}x{half} +repage "
        tile += f"{sigmoid} -auto-level -splice 4x4 \\)"
        ends_row = index % columns == columns - 1 or index == len(weights) - 1
        words += ["\\("] * (index % columns == 0) + [tile] + ["+append \\)"] * ends_row
    keep = " ".join(f"\\( -clone {c} -write mpr:c{c} +delete \\)" for c in range(channels))
    return " ".join(
        [*words[:3], keep, "-delete 0--1 -background white", *words[3:], "-append -chop 4x4", png]
    )
