import os

from hypothesis import given
from hypothesis import strategies as st

from boxwright.datasets.folder_ranking import FolderRanking

ROOT = os.path.abspath("/data")
NAMES = st.sampled_from(["images", "labels", "train", "val", "masks", "A", "a", *(f"c{n}" for n in range(9))])
PARTS = st.lists(NAMES, max_size=4)
PLACES = PARTS.map(lambda parts: os.path.join(ROOT, *parts))


@given(
    st.lists(PLACES, min_size=15, max_size=60, unique=True), st.lists(st.tuples(PLACES, PARTS), min_size=5)
)
def test_the_order_is_that_of_sorting_every_folder(folders, labels):
    ranking = FolderRanking(folders, ROOT)
    for source, named in labels:
        reference = "/".join([*named, "1.jpg"])
        affinities = {folder: ranking.affinity(source, reference, folder) for folder in folders}
        expected = sorted(folders, key=affinities.get, reverse=True)
        assert list(dict.fromkeys(ranking.best_first(source, reference))) == expected


def test_work_grows_with_the_clips_and_not_their_square(monkeypatch):
    clips, calls = [f"clip{number}" for number in range(300)], []
    ranking = FolderRanking([os.path.join(ROOT, "images", clip) for clip in clips], ROOT)
    affinity = ranking._affinity
    monkeypatch.setattr(ranking, "_affinity", lambda *given: calls.append(given) or affinity(*given))
    best = [next(ranking.best_first(os.path.join(ROOT, "labels", clip), "1.jpg")) for clip in clips]
    assert list(map(os.path.basename, best)) == clips
    assert len(calls) <= 3 * len(clips)
