"""Time trained models beside ONNX Runtime and PyTorch scripts, as whole processes. Needs the `hub` extra.

python benchmarks/models.py [--rounds 7]
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import inputs
from timing import CONVTOOL, alternate

MODELS = ("timm/resnet18.a1_in1k", "timm/resnet50.a1_in1k")
PEER = [sys.executable, Path(__file__).parent / "peers" / "classify.py"]
AS_TIMM = ["--normalize", "imagenet", "--fit", "crop", "--resample", "bicubic"]


def best_class(command):
    lines = subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()
    return lines[-1].split(",")[1]


def commands_for(name, exported, source):
    ours = [CONVTOOL, "run", source, "--top", "1", "--model"]
    return {
        "onnxruntime": [*PEER, "onnxruntime", exported, source],
        "convtool, hub": [*ours, f"hf:{name}"],
        "convtool, .onnx": [*ours, exported, *AS_TIMM],
        "pytorch": [*PEER, "pytorch", name, source],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as folder:
        work, cat = Path(folder), inputs.SAMPLES / "chelsea.png"
        sources = {"one photo": cat, "100 photos": inputs.photos(work / "photos", 100, (480, 640))}
        for name in MODELS:
            exported = work / "model.onnx"
            subprocess.run([*PEER, "export", name, exported], check=True, capture_output=True)
            classes = {best_class(command) for command in commands_for(name, exported, cat).values()}
            assert len(classes) == 1, f"they disagree: {classes}"
            for job, source in sources.items():
                timings = alternate(commands_for(name, exported, source), work / "out", rounds)
                print(f"{name}, {job}")
                for who, (seconds, megabytes, _) in timings.items():
                    speed = timings["onnxruntime"].seconds / seconds
                    print(f"  {who:<16} {seconds:6.2f} s {megabytes:6.0f} MB {speed:5.2f}x")
            heat = {
                "convtool": [
                    CONVTOOL,
                    "heatmap",
                    cat,
                    "--model",
                    f"hf:{name}",
                    "-o",
                    work / "out" / "heat.png",
                ],
                "pytorch": [
                    sys.executable,
                    PEER[1].with_name("gradcam.py"),
                    name,
                    cat,
                    work / "out" / "heat.png",
                ],
            }
            ours, theirs = alternate(heat, work / "out", rounds).values()
            print(f"{name}, a heat map: {ours.seconds:.2f} s, PyTorch {theirs.seconds:.2f} s")
            written = work / "out" / "model.onnx"
            export = {
                "convtool": [CONVTOOL, "export", "--model", f"hf:{name}", "-o", written],
                "pytorch": [*PEER, "export", name, written],
            }
            ours, theirs = alternate(export, work / "out", rounds).values()
            print(f"{name}, an export: {ours.seconds:.2f} s, PyTorch {theirs.seconds:.2f} s")


if __name__ == "__main__":
    main()
