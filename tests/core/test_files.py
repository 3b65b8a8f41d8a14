import pytest

from boxwright.core.errors import InputError
from boxwright.core.files import atomic_path, write_atomically


def test_a_failed_write_keeps_the_old_file_and_leaves_nothing(tmp_path):
    target = tmp_path / "result"
    write_atomically(target, b"old")
    with pytest.raises(InputError, match=r"result.*No space"), atomic_path(target) as scratch:
        scratch.write_bytes(b"half")
        raise OSError(28, "No space left on device")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]
