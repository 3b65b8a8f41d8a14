"""`demo`: the main job from start to finish, on generated pictures or the user's."""

from pathlib import Path
from typing import Any

from boxwright.api.evaluate import evaluate
from boxwright.api.predict import predict
from boxwright.api.train import run_training
from boxwright.core.errors import InputError, require_extra
from boxwright.core.files import PathLike
from boxwright.core.messages import say
from boxwright.core.request import Request
from boxwright.datasets.generated import generate_shapes
from boxwright.datasets.open import open_dataset
from boxwright.runtime.run_folder import REPORT_FILE, numbered_folder

GENERATED_MINUTES = 0.6
DRAWN_PICTURES = 8


def demo(
    data: PathLike | None = None, *, minutes: float | None = None, photo: PathLike | None = None
) -> dict[str, Any]:
    """Train, score held-out pictures and draw some, all in a new folder. Returns the scores and paths.

    `photo` is also shown to `detr`, which needs no training.
    """
    require_extra("train", "the demo")
    request = Request(minutes=minutes or (None if data else GENERATED_MINUTES))
    dataset = open_dataset(data) if data else None
    folder = numbered_folder("boxwright-demo", dataset.root if dataset else None)
    if dataset is None:
        say(f"Drawing a small labelled data set in {folder / 'data'}.")
        generate_shapes(folder / "data", {"train": 200, "val": 30, "test": 40}, (256, 192))
        dataset = open_dataset(folder / "data")

    run, drawn = folder / "run", folder / "drawn"
    scores, held_out = run_training(dataset, request, run)
    if "test" in dataset and len(dataset["test"].annotations.boxes):
        held_out = dataset["test"]
        scores = evaluate(dataset, model=run, split="test").to_dict()
    predict(list(held_out.paths[:DRAWN_PICTURES]), model=run, draw=drawn)
    result = {"split": held_out.name, "pictures": len(held_out), "AP": scores["AP"], "AP50": scores["AP50"]}
    result |= {"run": str(run), "report": str(run / REPORT_FILE), "drawn": str(drawn)}
    if photo:
        try:
            result["photo"] = predict(Path(photo), model="detr", draw=drawn)[0].to_dict()
        except InputError as error:
            say(f"The photo was left out: {error}")
    return result
