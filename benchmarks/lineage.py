"""Faster R-CNN, RetinaNet and FCOS on ResNet-50 FPN, beside torchvision's with the same weights.

Both sides get 640x480 pictures and enlarge them to torchvision's 1066x800. Both train with frozen batch
norms and a frozen first stage, as torchvision does by default from pretrained weights.
"""

from pathlib import Path

from benchmarks.harness import DATA, Row, in_own_process, median_seconds

BUILDERS = {
    "faster-rcnn": "fasterrcnn_resnet50_fpn",
    "retinanet": "retinanet_resnet50_fpn",
    "fcos": "fcos_resnet50_fpn",
}
BATCH, REPEATS = 2, 2


def peer_times(name: str, samples: list, weights: str) -> dict[str, float]:
    """Also saves the weights, which are random."""
    from unittest.mock import patch

    import torch
    from torchvision.io import decode_image
    from torchvision.models import ResNet50_Weights, detection, resnet50

    torch.manual_seed(0)
    backbone = resnet50(zero_init_residual=True).state_dict()
    with patch.object(ResNet50_Weights, "get_state_dict", return_value=backbone):  # in place of a download
        model = getattr(detection, BUILDERS[name])(weights=None, num_classes=91)
    torch.save(model.state_dict(), weights)

    with torch.inference_mode():
        model.eval()
        inference = median_seconds(lambda: model([decode_image(samples[0]["path"]) / 255]), REPEATS + 1)

    pictures = [decode_image(sample["path"]) / 255 for sample in samples]
    targets = [{key: torch.tensor(sample[key]) for key in ("boxes", "labels")} for sample in samples]
    optimizer = torch.optim.SGD(
        [w for w in model.train().parameters() if w.requires_grad], 1e-5, momentum=0.9
    )

    def step() -> None:
        optimizer.zero_grad()
        sum(model(pictures, targets).values()).backward()
        optimizer.step()

    return {"inference": inference, "step": median_seconds(step, REPEATS)}


def own_times(name: str, samples: list, weights: str) -> dict[str, float]:
    import numpy as np
    import torch

    import boxwright as bw
    from boxwright.catalog import find_entry
    from boxwright.media.pictures import read_picture
    from boxwright.media.scaling import scale_picture
    from boxwright.nn.network import Targets
    from boxwright.nn.storage import load_network
    from boxwright.training.trainer import Trainer

    file = bw.import_weights(weights)
    exported, times = bw.export(file), {}
    for runtime in ("openvino", "onnxruntime"):
        model = bw.load(exported, runtime=runtime)
        times[runtime] = median_seconds(
            lambda m=model: m.detect(samples[0]["path"], threshold=0.05), REPEATS + 1
        )

    network = load_network(find_entry(name).implementation("timing"), model.card, file)
    trainer = Trainer(network, network.recipe, torch.device("cpu"))
    originals = [read_picture(sample["path"]) for sample in samples]
    columns = [
        torch.cat([torch.full((len(sample["labels"]),), number) for number, sample in enumerate(samples)]),
        torch.cat([torch.tensor(sample["boxes"]) * 1066 / 640 for sample in samples]),
        torch.cat([torch.tensor(sample["labels"]) for sample in samples]),
    ]
    targets = Targets(*columns, torch.zeros_like(columns[0], dtype=torch.bool))

    def step() -> None:
        pictures = torch.from_numpy(np.stack([scale_picture(picture, 1066) for picture in originals]))
        if np.isnan(trainer.learn(pictures, targets, 1, 0.0)):
            raise RuntimeError("the step was skipped, so its time says nothing")

    return times | {"step": median_seconds(step, REPEATS)}


def run(scratch: Path) -> list[Row]:
    import boxwright as bw

    split = bw.open_dataset(DATA / "bccd")["train"]
    samples = [
        {
            "path": split.paths[index],
            "boxes": split[index].boxes.tolist(),
            "labels": (split[index].labels + 1).tolist(),
        }
        for index in range(BATCH)
    ]
    rows = []
    for name in BUILDERS:
        arguments = name, samples, scratch / f"{name}.pth"
        peer, own = in_own_process(peer_times, *arguments, peer=True), in_own_process(own_times, *arguments)
        rows.append(Row(f"{name}, training step of {BATCH}", own["step"], "torchvision", peer["step"]))
        rows += [
            Row(f"{name}, file to boxes on {runtime}", own[runtime], "torchvision", peer["inference"])
            for runtime in ("openvino", "onnxruntime")
        ]
    return rows
