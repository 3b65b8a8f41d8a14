"""OverFeat's one convolutional pass, beside cutting out the same windows and classifying each by itself.

Both run the same layers in PyTorch. Their scores differ a little in meaning: a window that is cut out loses
the surroundings that the shared pass lets it see.
"""

from pathlib import Path

from benchmarks.harness import Row, in_own_process, median_seconds

SIZES = ((320, 240), (640, 480))
BATCH = 128  # windows at a time, which is much kinder to the slow way than one at a time


def measure(width: int, height: int) -> tuple[float, float, int]:
    """The seconds for the shared pass and for window by window, and the number of windows."""
    import torch
    from torch.nn import functional

    from boxwright.networks.overfeat import STRIDE, WINDOW, OverFeat
    from boxwright.nn.scales import over_zooms

    network = OverFeat(3, pretrained=False).eval()  # weights do not change the time
    picture = torch.randint(256, (1, height, width, 3), dtype=torch.uint8)

    def each_window(scaled: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        margin = (WINDOW - STRIDE) // 2
        below, right = (margin + -side % STRIDE for side in scaled.shape[1:3])
        padded = functional.pad(scaled[0], (0, 0, margin, right, margin, below))
        crops = (
            padded.unfold(0, WINDOW, STRIDE).unfold(1, WINDOW, STRIDE).permute(0, 1, 3, 4, 2).flatten(0, 1)
        )
        features = (network.backbone(batch)[0] for batch in crops.split(BATCH))
        outputs = [torch.cat([network.regressor(each), network.classifier(each)], 1) for each in features]
        return torch.zeros(1, len(crops), 4), torch.cat(outputs).flatten(1)[None]

    def shared() -> torch.Tensor:
        return over_zooms(network.scan, picture, network.zooms)[1]

    def separate() -> torch.Tensor:
        return over_zooms(each_window, picture, network.zooms)[1]

    with torch.inference_mode():
        outputs = shared()
        if outputs.shape != separate().shape:
            raise RuntimeError("the two ways do not score the same windows")
        return median_seconds(shared), median_seconds(separate, repeats=3), outputs.shape[1]


def run(scratch: Path) -> list[Row]:
    rows = []
    for width, height in SIZES:
        shared, separate, windows = in_own_process(measure, width, height)
        job = f"OverFeat's scan of {width}x{height}, all scales"
        rows.append(Row(job, shared, "window by window", separate, f"{windows:,} windows, {BATCH} at a time"))
    return rows
