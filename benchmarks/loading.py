"""Opening labelled data sets of 1,000 and 100,000 pictures, beside supervision, globox and pycocotools.

Every peer is timed on the small set, and the fastest of them on the large one. The peers are told the
format and the paths. boxwright is given a folder, and also repairs boxes and reads picture headers.
"""

import io
import json
import os
import random
import time
from pathlib import Path

from benchmarks.harness import Row, in_own_process, median_seconds

SMALL, LARGE = 1_000, 100_000
CLASSES = [f"class{number}" for number in range(20)]
WIDTH, HEIGHT = 640, 480
PEERS = {
    "yolo": ("globox", "supervision"),
    "voc": ("globox", "supervision"),
    "coco": ("pycocotools", "globox", "supervision"),
}


def make_sets(folder: Path, count: int) -> int:
    """Write the same labels in three formats, 7 boxes a picture on average as in COCO. Returns the boxes."""
    from PIL import Image

    jpeg = io.BytesIO()
    Image.new("L", (WIDTH, HEIGHT)).save(jpeg, "JPEG", optimize=True)
    for place in ("pictures", "yolo/labels", "voc/Annotations", "coco"):
        (folder / place).mkdir(parents=True)
    chance, images, annotations = random.Random(0), [], []
    for index in range(count):
        name, rows, objects = f"picture_{index:06}", [], []
        Path(f"{folder}/pictures/{name}.jpg").write_bytes(jpeg.getvalue())
        images.append({"id": index, "file_name": f"{name}.jpg", "width": WIDTH, "height": HEIGHT})
        for _ in range(chance.randint(1, 13)):
            label, x, y, w, h = (1 + int(chance.random() * limit) for limit in (19, 400, 300, 200, 150))
            box = (x + w / 2) / WIDTH, (y + h / 2) / HEIGHT, w / WIDTH, h / HEIGHT
            rows.append("{} {:.6f} {:.6f} {:.6f} {:.6f}\n".format(label, *box))
            objects.append(
                f"<object><name>{CLASSES[label]}</name><pose>Unspecified</pose><truncated>0</truncated>"
                f"<difficult>0</difficult><bndbox><xmin>{x + 1}</xmin><ymin>{y + 1}</ymin>"
                f"<xmax>{x + w}</xmax><ymax>{y + h}</ymax></bndbox></object>".replace("><", ">\n\t<")
            )
            ids = {"id": len(annotations) + 1, "image_id": index, "category_id": label}
            annotations.append(
                ids | {"bbox": [x + 0.25, y + 0.5, w, h], "area": w * h, "segmentation": [], "iscrowd": 0}
            )
        Path(f"{folder}/yolo/labels/{name}.txt").write_text("".join(rows))
        size = f"<size><width>{WIDTH}</width><height>{HEIGHT}</height><depth>3</depth></size>"
        xml = f"<annotation><filename>{name}.jpg</filename>{size}{''.join(objects)}</annotation>"
        Path(f"{folder}/voc/Annotations/{name}.xml").write_text(xml)
    categories = [{"id": number, "name": name} for number, name in enumerate(CLASSES)]
    document = {"images": images, "annotations": annotations, "categories": categories}
    (folder / "coco/labels.json").write_text(json.dumps(document))
    (folder / "yolo/data.yaml").write_text(f"train: images\nnames: {CLASSES}\n")
    for format in PEERS:
        os.symlink("../pictures", folder / format / "images")
    # Far enough down that no picture is found near it.
    (folder / "coco-labels/only/here").mkdir(parents=True)
    os.link(folder / "coco/labels.json", folder / "coco-labels/only/here/labels.json")
    return len(annotations)


def load(tool: str, format: str, folder: str, repeats: int) -> tuple[float, int, float]:
    """The seconds that a tool takes, the boxes it finds, and the megabytes by which its process grows."""
    import resource

    home, pictures = f"{folder}/{format}", f"{folder}/{format}/images"
    if tool == "boxwright":
        from boxwright import open_dataset

        def job():
            if format == "coco-labels":
                return len(open_dataset(f"{home}/only/here", need_pictures=False)["train"].annotations.boxes)
            return len(open_dataset(home)["train"].annotations.boxes)

    elif tool == "pycocotools":
        from contextlib import redirect_stdout

        from pycocotools.coco import COCO

        def job():
            with redirect_stdout(None):
                return len(COCO(f"{home}/labels.json").anns)

    elif tool == "globox":
        from globox import AnnotationSet

        def job():
            if format == "yolo":
                return AnnotationSet.from_yolo_v5(f"{home}/labels", image_folder=pictures).nb_boxes()
            if format == "voc":
                return AnnotationSet.from_pascal_voc(f"{home}/Annotations").nb_boxes()
            return AnnotationSet.from_coco(f"{home}/labels.json").nb_boxes()

    else:
        from supervision import DetectionDataset

        def job():
            if format == "yolo":
                found = DetectionDataset.from_yolo(pictures, f"{home}/labels", f"{home}/data.yaml")
            elif format == "voc":
                found = DetectionDataset.from_pascal_voc(pictures, f"{home}/Annotations")
            else:
                found = DetectionDataset.from_coco(pictures, f"{home}/labels.json")
            return sum(map(len, found.annotations.values()))

    def resident() -> float:
        status = Path("/proc/self/status")  # Linux's own count includes the parent's peak
        if status.exists():
            return int(status.read_text().split("VmHWM:")[1].split()[0]) / 1024
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20

    before, start = resident(), time.perf_counter()
    boxes = job()
    seconds, grown = time.perf_counter() - start, resident() - before
    return median_seconds(job, repeats) if repeats else seconds, boxes, grown


def run(scratch: Path) -> list[Row]:
    rows, peers = [], dict(PEERS)
    for count, repeats in ((SMALL, 5), (LARGE, 0)):
        folder = scratch / str(count)
        written = make_sets(folder, count)
        for format in PEERS:
            results = {
                peer: in_own_process(load, peer, format, folder, repeats, peer=True) for peer in peers[format]
            }
            fastest = min(results, key=lambda peer: results[peer][0])
            peers[format] = (fastest,)
            jobs = {format: f"{format.upper()} with pictures"}
            if format == "coco":  # the same work as the peers do, none of which opens a picture for COCO
                jobs["coco-labels"] = "COCO labels alone"
            for job, title in jobs.items():
                seconds, boxes, grown = in_own_process(load, "boxwright", job, folder, repeats)
                peer_seconds, peer_boxes, peer_grown = results[fastest]
                if not boxes == peer_boxes == written:
                    raise RuntimeError(f"{title}: {written} boxes written, {boxes} and {peer_boxes} read")
                note = f"{boxes:,} boxes; {grown:,.0f} MB against {peer_grown:,.0f} MB"
                rows.append(Row(f"open {count:,} pictures, {title}", seconds, fastest, peer_seconds, note))
    return rows
