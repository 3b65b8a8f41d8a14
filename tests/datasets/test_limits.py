"""Input past a limit is refused with its cause."""

import pytest

from boxwright import InputError, open_dataset
from boxwright.datasets import text


def test_entity_expansion(folder):
    entities = "".join(f'<!ENTITY e{level + 1} "{f"&e{level};" * 10}">' for level in range(10))
    folder.pictures("a.jpg")
    folder.write(
        "a.xml", f'<!DOCTYPE annotation [<!ENTITY e0 "ha">{entities}]><annotation>&e10;</annotation>'
    )
    with pytest.raises(InputError, match=r"a\.xml.*broken XML.*(entity|Entity)"):
        open_dataset(folder)


def test_entities_read_no_other_file(folder):
    other = folder.write("other.dat", "private")
    folder.pictures("a.jpg")
    body = folder.voc("a.xml", ("&other;", 1, 1, 9, 9)).read_text()
    folder.write("a.xml", f'<!DOCTYPE annotation [<!ENTITY other SYSTEM "{other.as_uri()}">]>{body}')
    with pytest.raises(InputError, match="broken XML"):
        open_dataset(folder)


def test_yaml_aliases(folder):
    levels = "".join(f"l{level + 1}: &l{level + 1} [{f'*l{level}, ' * 9}]\n" for level in range(12))
    folder.write("data.yaml", f"l0: &l0 [ha]\n{levels}names: *l12")
    with pytest.raises(InputError, match=r"data\.yaml: the YAML is over the limit"):
        open_dataset(folder)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("data.yaml", "names: " + "[" * 40 + "]" * 40, "over the limit"),
        ("a.xml", "<annotation>" + "<a>" * 5000, "depth"),
        ("x.json", '{"images": [{"file_name": "a.jpg", "x": ' + "[" * 100_000, "nested too deeply"),
        ("/".join("d" * 40) + "/a.txt", "", "nested more than 32 deep"),
    ],
    ids=["yaml", "xml", "json", "folders"],
)
def test_nesting(folder, name, content, cause):
    folder.pictures("a.jpg")
    folder.write(name, content)
    with pytest.raises(InputError, match=cause):
        open_dataset(folder)


def test_label_file_size(folder):
    file = folder.coco("x.json", {1: "a.jpg"}, [], {})
    with file.open("ab") as sparse:
        sparse.truncate(text.MAX_LABEL_BYTES + 1)
    with pytest.raises(InputError, match="over the limit of 4 GB"):
        open_dataset(folder)
    file.unlink()
