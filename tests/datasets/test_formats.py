"""Each reader, on files as tools write them and as people save them again."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from boxwright import InputError, open_dataset
from boxwright.datasets.text import parse_number, split_rows

BOX = ("café", 40, 15, 60, 35)
STUDIO = {"x": 40, "y": 30, "width": 20, "height": 40, "rectanglelabels": ["café"]}
STUDIO_SIZE = {"original_width": 100, "original_height": 50}


def studio(*values):
    results = [{**STUDIO_SIZE, "value": value} for value in values]
    task = {"data": {"image": "/data/upload/3/0a1b2c3d-a.jpg"}, "annotations": [{"result": results}]}
    return json.dumps([task], indent=1, ensure_ascii=False)


def labelme(*shapes):
    return json.dumps({"shapes": shapes, "imagePath": "..\\old\\a.jpg"}, indent=1, ensure_ascii=False)


DECLARATION = '<?xml version="1.0" encoding="utf-8"?>\n'


def cvat(shapes):
    return f'{DECLARATION}<annotations>\n<image id="0" name="a.jpg">{shapes}</image></annotations>'


def voc(shape):
    return f"{DECLARATION}<annotation>\n<object><name>café</name>{shape}</object></annotation>"


SAMPLES = {
    "voc": ("a.xml", voc("<bndbox><xmin>41</xmin><ymin>16</ymin><xmax>60</xmax><ymax>35</ymax></bndbox>")),
    "coco": (
        "x.json",
        '{"images": [{"id": 1, "file_name": "a.jpg"}],\n"categories": [{"id": 1, "name": "café"}],\n'
        '"annotations": [{"image_id": 1, "category_id": 1, "bbox": [40, 15, 20, 20]}]}',
    ),
    "yolo": ("a.txt", "0 0.5 0.5 0.2 0.4\n"),
    "cvat": ("x.xml", cvat('<box label="café" xtl="40" ytl="15" xbr="60" ybr="35"/>')),
    "labelme": (
        "a.json",
        labelme({"label": "café", "points": [[60, 35], [40, 15]], "shape_type": "rectangle"}),
    ),
    "label-studio": ("x.json", studio(STUDIO)),
    "csv": ("x.csv", "filename,width,height,class,xmin,ymin,xmax,ymax\na.jpg,100,50,café,40,15,60,35\n"),
    "dlib": (
        "x.xml",
        "<dataset><images>\n<image file='a.jpg'><box top='15' left='40' width='20' height='20'>"
        "<label>café</label></box></image></images></dataset>",
    ),
    "pascal": (
        "a.txt",
        '# Compatible with PASCAL Annotation Version 1.00\nImage filename : "Train/pos/a.png"\n'
        'Bounding box for object 1 "café" (Xmin, Ymin) - (Xmax, Ymax) : (41, 16) - (60, 35)\n',
    ),
    "text": ("a.txt", "café 40 15 20 20\n"),
}
SAVINGS = {
    "as it is": lambda text: text.encode(),
    "Notepad": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "old Mac": lambda text: text.replace("\n", "\r").encode(),
    "blank lines": lambda text: ("\n" + text.replace("\n", " \n\n")).encode(),
}


@pytest.fixture
def read(folder, contents):
    def read(name, content, size=(100, 50), **options):
        folder.pictures("a.jpg", size=size)
        folder.write(name, content)
        read.dataset = open_dataset(folder, **options)
        return contents(read.dataset["train"])["a.jpg"]

    folder.write("obj.names", "café\n")
    return read


def test_six_spellings_give_the_same_boxes(shared_data, contents):
    found = [
        contents(open_dataset(shared_data / "formats" / name)["train"])
        for name in ("coco", "voc", "yolo", "cvat", "labelme", "openimages")
    ]
    for other in found:
        assert len(other) == 100 and sum(map(len, other.values())) == 273
        for picture, boxes in found[0].items():
            for name, *box in boxes:
                assert (
                    min(np.abs(np.subtract(box, one[1:])).max() for one in other[picture] if one[0] == name)
                    <= 1.001
                )


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("format", SAMPLES)
def test_every_format_however_it_was_saved(read, folder, format, saving):
    name, text = SAMPLES[format]
    folder.write("obj.names", SAVINGS[saving]("café\n"))
    assert read(name, SAVINGS[saving](text)) == [BOX]
    assert read.dataset.format == format and not read.dataset.errors


@pytest.mark.parametrize("format", SAMPLES)
@given(data=st.data())
def test_damaged_files_are_read_or_refused_but_never_crash(new_folder, format, data):
    name, text = SAMPLES[format]
    start = data.draw(st.integers(0, len(text)))
    filler = data.draw(
        st.sampled_from(["", "null", "-", "1e999", '"', "[]", "{}", ",", "\0", "<", "9" * 30, "\n"])
    )
    folder = new_folder()
    folder.pictures("a.jpg")
    folder.write(name, text[:start] + filler + text[start + data.draw(st.integers(0, 6)) :])
    try:
        dataset = open_dataset(folder)
    except InputError as refusal:
        assert str(folder.root) in str(refusal)
    else:
        boxes = dataset["train"].annotations.boxes
        assert ((boxes >= 0) & (boxes <= [100, 50, 100, 50])).all() and (boxes[:, 2:] > boxes[:, :2]).all()


@pytest.mark.parametrize(
    "row",
    [
        "0 0,5 0,5 0,2 0,4",
        "0\t.5\t.5\t.2\t.4",
        "0,0.5,0.5,0.2,0.4",
        "0, 0.5, 0.5, 0.2, 0.4",
        "0;0,5;0,5;0,2;0,4;",
        "0.0 5e-1 5E-01 0.2 0.4",
        "class x y w h\n# checked\n0 .5 .5 .2 .4",
        "café .5 .5 .2 .4",
        '"0","0,5","0,5","0,2","0,4"',
    ],
)
def test_yolo_rows_as_people_type_them(read, row):
    assert read("a.txt", row) == [BOX] and not read.dataset.errors


@given(
    st.lists(st.floats(0, 1).map(lambda value: round(value, 6)), min_size=4, max_size=9),
    st.sampled_from([(" ", "."), (" ", ","), ("\t", ","), (";", ","), (",", "."), (", ", "."), (", ", ",")]),
)
def test_rows_survive_any_separator(numbers, marks):
    row = marks[0].join(["3", *(str(number).replace(".", marks[1]) for number in numbers)])
    ((line, fields),) = split_rows(f"\n{row}\n")
    assert (line, [*map(parse_number, fields)]) == (2, [3, *numbers])


@pytest.mark.parametrize(
    "table",
    [
        "sep=;\nFilename;Class;XMin;YMin;XMax;YMax\na.jpg;café;40;15,0;1300,5;35\n;;;;;\n",
        "My boxes,,\n\n,Image Name, label ,x_min,y_min,x_max,y_max\n0,C:\\old\\A.JPG,café,40,15,1300.5,35",
        "image_id\tcategory\tx\ty\twidth\theight\na\tcafé\t40\t15\t1260.5\t20",
        "images/a.jpg,40,15,1300.5,35,café",
        'filename,class,xmin,ymin,xmax,ymax\na.jpg,café,40,15,"1,300.50",35',
        "filename;class;xmin;ymin;xmax;ymax\na.jpg;café;40;15;1.300,5;35",
        "filename;class;xmin;ymin;xmax;ymax\na.jpg;café;40;15;1\xa0300,5;35",
        'filename,width,height,class,xmin,ymin,xmax,ymax\na.jpg,"2,000",100,café,40,15,"1,300.5",35',
        'ImageID,LabelName,Confidence,XMin,XMax,YMin,YMax\na,/m/0c,1,"0,02","0,65025","0,15","0,35"',
    ],
)
def test_tables_as_spreadsheets_save_them(read, folder, table):
    folder.write("class-descriptions-boxable.csv", "/m/0c,café")
    assert (
        read("x.csv", table, size=(2000, 100)) == [("café", 40, 15, 1300.5, 35)] and not read.dataset.errors
    )


def test_a_lone_mark_means_thousands_only_where_the_table_shows_it(read):
    heading = "filename;class;xmin;ymin;xmax;ymax\n"
    assert read("x.csv", heading + "a.jpg;cat;40;15;1.300;35", size=(2000, 100)) == [
        ("cat", 40, 15, 1300, 35)
    ]
    assert read("x.csv", heading + "a.jpg;cat;4.125;15;50;35") == [("cat", 4.125, 15, 50, 35)]
    with pytest.raises(InputError, match=r"line 2: the comma in 1,100 may mark decimals or thousands"):
        read("x.csv", heading + "a.jpg;cat;1,100;15;1,300;35")


def test_a_legacy_code_page_is_named_rather_than_guessed(read):
    with pytest.raises(InputError, match=r"x\.csv, line 2: .* save the file as UTF-8"):
        read("x.csv", SAMPLES["csv"][1].encode("cp1252"))


@pytest.mark.parametrize(
    ("name", "content", "box"),
    [
        ("x.xml", cvat('<polygon label="café" points="40,20;50,15;60,35"/>'), BOX[1:]),
        ("x.xml", cvat('<ellipse label="café" cx="50" cy="25" rx="10" ry="5"/>'), (40, 20, 60, 30)),
        (
            "x.xml",
            cvat('<box label="café" xtl="40" ytl="20" xbr="60" ybr="30" rotation="90"/>'),
            (45, 15, 55, 35),
        ),
        (
            "a.xml",
            voc("<robndbox><cx>50</cx><cy>25</cy><w>20</w><h>10</h><angle>1.570796</angle></robndbox>"),
            (45, 15, 55, 35),
        ),
        (
            "a.xml",
            voc("<polygon><x1>40</x1><y1>15</y1><x2>60</x2><y2>20</y2><x3>50</x3><y3>35</y3></polygon>"),
            BOX[1:],
        ),
        (
            "a.json",
            labelme({"label": "café", "points": [[50, 25], [56, 33]], "shape_type": "circle"}),
            BOX[1:],
        ),
        (
            "a.json",
            labelme(*({"label": "café", "points": [point], "group_id": 1} for point in ([40, 15], [60, 35]))),
            BOX[1:],
        ),
        ("x.json", studio({"points": [[40, 30], [60, 50], [50, 70]], "polygonlabels": ["café"]}), BOX[1:]),
        (
            "x.json",
            SAMPLES["coco"][1].replace(
                "[40, 15, 20, 20]", '[40, 20, 20, 10], "attributes": {"rotation": 90}'
            ),
            (45, 15, 55, 35),
        ),
        (
            "a.xml",
            voc(
                "<bndbox><xmin>41</xmin><ymin>21</ymin><xmax>60</xmax><ymax>30</ymax></bndbox>"
                "<attributes><attribute><name>rotation</name><value>90.0</value></attribute></attributes>"
            ),
            (45, 15, 55, 35),
        ),
        ("x.json", studio(STUDIO | {"height": 20, "rotation": 90}), (30, 15, 40, 35)),
    ],
)
def test_other_shapes_become_their_enclosing_box(read, name, content, box):
    assert read(name, content) == [("café", *box)]
    assert [finding.kind for finding in read.dataset.findings] == ["enclosed-shape"]


def test_label_studio_minimal_export(read):
    assert read(
        "x.json",
        json.dumps([{"image": "/data/local-files/?d=pets%2Fa.jpg", "label": [STUDIO | STUDIO_SIZE]}]),
    ) == [BOX]


def test_unfinished_label_studio_tasks_are_not_backgrounds(read, folder):
    folder.pictures("b.jpg")
    skipped = {"data": {"image": "b.jpg"}, "annotations": [{"was_cancelled": True, "result": []}]}
    assert read("x.json", json.dumps([*json.loads(studio(STUDIO)), skipped])) == [BOX]
    assert len(read.dataset["train"]) == 1


def test_cvat_tracks(folder, contents):
    folder.pictures("images/frame_000001.PNG", "images/frame_000002.PNG")
    box = '<box frame="{}" outside="{}" xtl="40" ytl="15" xbr="60" ybr="35"/>'
    folder.write(
        "x.xml",
        f'<annotations><track label="café">{box.format(1, 0)}{box.format(2, 1)}</track></annotations>',
    )
    assert contents(open_dataset(folder)["train"]) == {"frame_000001.PNG": [BOX]}


def test_text_rows_say_how_they_were_read(read):
    assert read("a.txt", "big dog 10 5 30 25 difficult") == [("big dog", 10, 5, 30, 25)]
    assert "--format text-xywh" in read.dataset.findings[0].message and read.dataset["train"][0].ignored.all()
    assert read("a.txt", "7 10 5 30 25", format="text-xywh") == [("7", 10, 5, 40, 30)]


@pytest.mark.parametrize(
    "table",
    [
        "frame,xmin,ymin,xmax,ymax,species\n,,,,,\na.jpg,40,15,60,35,café",
        "name,class_label,xmin,ymin,xmax,ymax\n\na.jpg,café,40,15,60,35",
        "image_id,name,xmin,ymin,xmax,ymax,labels\n7,a.jpg,40,15,60,35,café",
        "a.jpg,100,50,café,40,15,60,35",
        "image,class,x_center,y_center,width,height\na.jpg,café,.5,.5,.2,.4",
    ],
)
def test_tables_with_other_headings_or_none(read, table):
    assert read("x.csv", table) == [BOX] and not read.dataset.findings


def test_a_table_without_a_known_class_column_says_so(read):
    assert read("x.csv", "file,Tier,xmin,ymin,xmax,ymax\na.jpg,Katze,40,15,60,35") == [("object", *BOX[1:])]
    assert [finding.kind for finding in read.dataset.findings] == ["no-class-names"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("x.json", SAMPLES["coco"][1].replace("40, 15, 20, 20", "0.4, 0.3, 0.2, 0.4")),
        ("a.xml", voc("<bndbox><xmin>0.4</xmin><ymin>0.3</ymin><xmax>0.6</xmax><ymax>0.7</ymax></bndbox>")),
        ("x.xml", cvat('<box label="café" xtl="0.4" ytl="0.3" xbr="0.6" ybr="0.7"/>')),
    ],
)
def test_fractions_in_a_format_meant_for_pixels(read, name, content):
    assert read(name, content) == [BOX]
    assert [finding.kind for finding in read.dataset.findings] == ["assumed-layout"]


@pytest.mark.parametrize(
    ("format", "number"), [("voc", "41"), ("labelme", "40"), ("pascal", "41"), ("text", "40")]
)
def test_a_picture_whose_only_box_is_broken_is_no_background(read, folder, format, number):
    name, text = SAMPLES[format]
    folder.pictures("b.jpg")
    folder.write(name.replace("a.", "b."), text.replace(number, '"x"'))
    assert read(name, text) == [BOX]
    assert len(read.dataset["train"]) == len(read.dataset.errors) == 1


def test_deleted_objects_of_labelme_xml_are_no_boxes(read):
    deleted = (
        "<object><name>x</name><deleted>1</deleted><polygon><pt><x>1</x><y>1</y></pt></polygon></object>"
    )
    assert read("a.xml", SAMPLES["voc"][1].replace("<object>", deleted + "<object>")) == [BOX]
    assert not read.dataset.findings


def test_coco_with_filename_for_file_name(read, folder):
    folder.pictures("1.jpg")
    assert read("x.json", SAMPLES["coco"][1].replace("file_name", "filename")) == [BOX]


def test_unlabelled_tasks_of_a_minimal_export_are_not_backgrounds(read, folder):
    folder.pictures("b.jpg", "c.jpg")
    tasks = [{"image": "a.jpg", "label": [STUDIO | STUDIO_SIZE]}, {"image": "b.jpg"}]
    assert read("x.json", json.dumps([*tasks, {"image": "c.jpg", "annotation_id": 4}])) == [BOX]
    assert read.dataset["train"].ids == ["a", "c"]


def test_fractions_headed_x_and_y_say_how_they_were_read(read):
    assert read("x.csv", "image,class,x,y,w,h\na.jpg,café,.4,.3,.2,.4") == [BOX]
    assert "top left corner" in read.dataset.findings[0].message


def test_a_voc_object_with_several_boxes(read):
    second = "<bndbox><xmin>1</xmin><ymin>1</ymin><xmax>6</xmax><ymax>5</ymax></bndbox></object>"
    assert read("a.xml", SAMPLES["voc"][1].replace("</object>", second)) == [BOX, ("café", 0, 0, 6, 5)]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("obj.names", "dog, café"),
        ("obj.names", "['dog', 'café']"),
        ("obj.names", "# my classes\ndog\ncafé"),
        ("obj.names", "1: café\n0: dog"),
        ("obj.names", "dog,0\ncafé,1"),
        ("data.yaml", "names:\n  0:dog\n  1:café"),
        ("data.yaml", "names:\n  - 0: dog\n  - 1: café"),
        ("data.yaml", 'path: "C:\\Users\\me"\nnames: [dog, café]'),
    ],
)
def test_class_names_as_people_type_them(read, folder, name, text):
    folder.write(name, text)
    assert read("a.txt", "1 .5 .5 .2 .4") == [BOX] and read.dataset.names == ["dog", "café"]


@pytest.mark.parametrize("names", [["tier 0", "tier 1"], ["1 euro", "2 euro"], ["0", "1"]])
def test_numbers_that_belong_to_class_names_stay(read, folder, names):
    folder.write("obj.names", "\n".join(names))
    assert read("a.txt", "1 .5 .5 .2 .4") == [(names[1], *BOX[1:])]
