"""What INT8 costs sprint in AP: `python -m benchmarks.int8_loss [--split S] [SET ...]`.

Runs are taken from the folder BOXWRIGHT_RUNS, and trained if they are not there.
"""

import argparse
import tempfile

import boxwright as bw
from benchmarks.harness import DATA
from benchmarks.runs import trained_run

parser = argparse.ArgumentParser(prog="python -m benchmarks.int8_loss", description=__doc__)
parser.add_argument("sets", nargs="*", default=["bccd", "chess", "aquarium", "uav"])
parser.add_argument("--split", default="test")
options = parser.parse_args()

lines = [f"| {options.split} AP | float | INT8 on ONNX Runtime | INT8 on OpenVINO |", "|---|---|---|---|"]
for name in options.sets:
    dataset, file = bw.open_dataset(DATA / name), trained_run(name) / "model.onnx"
    with tempfile.TemporaryDirectory() as scratch:
        int8 = bw.export(file, out=scratch, int8=True, data=dataset)
        before, *after = (
            bw.evaluate(dataset, model=model, runtime=runtime, split=options.split).scores["AP"]
            for model, runtime in ((file, None), (int8, None), (int8, "openvino"))
        )
    cells = [name, f"{before:.3f}", *(f"{ap:.3f} ({ap - before:+.3f})" for ap in after)]
    lines.append(f"| {' | '.join(cells)} |")
print("\n".join(lines))
