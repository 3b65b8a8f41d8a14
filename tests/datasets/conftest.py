import io
import json
import os
from functools import cache

import numpy as np
import pytest
from PIL import Image


class Folder:
    """Builds a small data set on disk. Label text is written out here, apart from the code under test."""

    def __init__(self, root):
        self.root = root
        root.mkdir(parents=True, exist_ok=True)

    def __fspath__(self):
        return str(self.root)

    def __truediv__(self, name):
        return self.root / name

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def pictures(self, *names, size=(100, 50), orientation=1):
        for name in names:
            self.write(name, _blank(size, orientation, "PNG" if name.lower().endswith("png") else "JPEG"))

    def voc(self, name, *objects, size=(100, 50), filename=""):
        """Objects are (class, xmin, ymin, xmax, ymax[, further XML]). The first is on line 3."""
        rows = [
            "<object><name>{}</name>{extra}<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
            "</bndbox></object>".format(*one[:5], extra="".join(one[5:]))
            for one in objects
        ]
        head = (
            f"<filename>{filename}</filename><size><width>{size[0]}</width><height>{size[1]}</height></size>"
        )
        return self.write(name, "\n".join(["<annotation>", head, *rows, "</annotation>"]))

    def coco(self, name, images, annotations, categories, size=(100, 50)):
        """Images and categories map ids to names. Annotations are (image, category, bbox[, more])."""
        document = {
            "images": [
                {"id": id, "file_name": file, "width": size[0], "height": size[1]}
                for id, file in images.items()
            ],
            "annotations": [
                {"id": id, "image_id": image, "category_id": category, "bbox": box, **dict(*more)}
                for id, (image, category, box, *more) in enumerate(annotations, 1)
            ],
            "categories": [
                {"id": id, **(one if isinstance(one, dict) else {"name": one})}
                for id, one in categories.items()
            ],
        }
        return self.write(name, json.dumps(document))


@cache
def _blank(size, orientation, format):
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x0112] = orientation
    Image.new("L", size).save(file, format, **({"exif": exif} if orientation != 1 else {}))
    return file.getvalue()


@pytest.fixture(scope="session")
def new_folder(tmp_path_factory):
    """Makes folders far enough apart that none finds another's pictures."""
    return lambda: Folder(tmp_path_factory.mktemp("set") / "apart" / "data")


@pytest.fixture
def folder(new_folder):
    return new_folder()


@pytest.fixture(scope="session")
def contents():
    """A split as {picture's file name: [(class, x1, y1, x2, y2), ...]}."""

    def describe(split):
        return {
            os.path.basename(sample.path): [
                (split.names[label], *box)
                for label, box in zip(sample.labels, np.round(sample.boxes, 3).tolist(), strict=True)
            ]
            for sample in split
        }

    return describe
