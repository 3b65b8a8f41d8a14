"""The docs' plot of AP against training time: `python -m benchmarks.curve`, after `detector`.

Both need the same BOXWRIGHT_RUNS and BOXWRIGHT_SETS. The run of `situations large_model` is shown too.
"""

import json
from statistics import fmean

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.detector import PEER_AP, SEEDS, peer_epoch_file
from benchmarks.harness import DATA, REPOSITORY
from benchmarks.runs import RESULT_FILE, RUNS, SETS, default_run, kept_result
from boxwright.report.tradeoff import ACCENT, RULE, SOFT

MINUTES = (0.5, 1)


def draw(axes: Axes, name: str) -> None:
    groups = [[kept_result(DATA / name, f"{name}-{limit}-min", "--minutes", limit)] for limit in MINUTES]
    groups.append([kept_result(DATA / name, default_run(name, seed), "--seed", seed) for seed in SEEDS])
    minutes = [fmean(each.seconds for each in group) / 60 for group in groups]
    aps = [fmean(each.scores["AP"] for each in group) for group in groups]
    axes.plot(minutes, aps, "o-", color=ACCENT, label="sprint: 0.5 and 1 minute, and the default")
    if (RUNS / f"{name}-large" / RESULT_FILE).exists():
        seconds, scores = kept_result(DATA / name, f"{name}-large")
        axes.plot(seconds / 60, scores["AP"], "D", color=ACCENT, label="sprint-large")

    epoch, peer = json.loads(peer_epoch_file(name).read_text()), PEER_AP[name]
    label = "YOLOv5nu: 30 and 100 epochs (time extrapolated)"
    axes.plot([epochs * epoch / 60 for epochs in peer], list(peer.values()), "s--", color=SOFT, label=label)
    axes.set(title=name, xscale="log", xlim=(0.35, 200), xlabel="minutes on two cores")
    axes.set_xticks([1, 10, 100], ["1", "10", "100"])
    axes.grid(color=RULE)


def main() -> None:
    figure = Figure((2.7 * max(2, len(SETS)), 3.4), layout="constrained")
    panels = figure.subplots(1, len(SETS), squeeze=False)[0]
    for axes, name in zip(panels, SETS, strict=True):
        draw(axes, name)
    panels[0].set_ylabel("test AP")
    lines = {line.get_label(): line for axes in panels for line in axes.lines}
    figure.legend(lines.values(), lines, loc="outside lower center", ncols=len(lines), frameon=False)
    figure.savefig(REPOSITORY / "docs" / "figures" / "training.png", dpi=90)


if __name__ == "__main__":
    main()
