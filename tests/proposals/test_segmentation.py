import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from boxwright.proposals.grouping import COLOUR_BINS, Strategy, describe, group, histogram_bins
from boxwright.proposals.segmentation import WEIGHT_STEPS, region_boxes, segment, touching_pairs


def blotches(seed, height, width, channels=3):
    random = np.random.default_rng(seed)
    coarse = random.integers(0, 200, (height, width, channels))
    pixels = coarse[np.arange(height) // 3][:, np.arange(width) // 4]
    return (pixels + random.integers(0, 30, pixels.shape)).astype(np.uint8)


def plain_segmentation(pixels, scale, min_size):
    """The paper's algorithm, relabelling pixels in place of a union-find."""
    height, width = pixels.shape[:2]
    links = [
        (int(np.linalg.norm(pixels[a].astype(float) - pixels[b]) * WEIGHT_STEPS + 0.5) / WEIGHT_STEPS, a, b)
        for a in np.ndindex(height, width)
        for b in ((a[0], a[1] + 1), (a[0] + 1, a[1]))
        if b[0] < height and b[1] < width
    ]
    links.sort(key=lambda link: link[0])
    labels, inner = np.arange(height * width).reshape(height, width), np.zeros(height * width)
    for absorbing in (False, True):
        for weight, a, b in links:
            pair = labels[[a[0], b[0]], [a[1], b[1]]]
            sizes = np.bincount(labels.ravel())[pair]
            if sizes.min() < min_size if absorbing else weight <= (inner[pair] + scale / sizes).min():
                labels[labels == pair[1]] = pair[0]
                inner[pair[0]] = weight if pair[0] != pair[1] else inner[pair[0]]
    return labels


@given(
    st.integers(0, 999), st.integers(1, 12), st.integers(1, 12), st.sampled_from([1, 3]), st.integers(1, 9)
)
def test_segments_are_those_of_the_plain_algorithm(seed, height, width, channels, min_size):
    pixels = blotches(seed, height, width, channels)
    for scale, labels in zip((20, 150), segment(pixels, (20, 150), min_size, sigma=0), strict=True):
        ours, plain = labels.ravel(), plain_segmentation(pixels, scale, min_size).ravel()
        assert ((ours[:, None] == ours) == (plain[:, None] == plain)).all()
        assert set(ours) == set(range(ours.max() + 1))


def test_boxes_and_neighbours_of_regions():
    labels = np.array([[0, 0, 1, 2], [3, 1, 1, 2]], np.int32)
    assert region_boxes(labels).tolist() == [[0, 0, 2, 1], [1, 0, 3, 2], [3, 0, 4, 2], [0, 1, 1, 2]]
    assert touching_pairs(labels).tolist() == [[0, 1], [0, 3], [1, 2], [1, 3]]


def test_histograms_sum_to_one_and_match_numpy():
    pixels = blotches(0, 20, 24)
    (labels,) = segment(pixels, [50], 10)
    regions = describe(labels, histogram_bins(pixels))
    for region, colours in enumerate(regions.colours):
        counts = [np.histogram(values, COLOUR_BINS, (0, 256))[0] for values in pixels[labels == region].T]
        np.testing.assert_allclose(colours, np.concatenate(counts) / np.sum(counts), atol=1e-6)
    np.testing.assert_allclose(regions.textures.sum(axis=1), 1, atol=1e-5)


@given(st.integers(0, 999), st.sampled_from([(1, 1, 1, 1), (0, 1, 1, 1), (1, 0.5, 0, 0)]))
def test_every_merger_joins_the_most_similar_neighbours(seed, weights):
    pixels = blotches(seed, 10, 14)
    (labels,) = segment(pixels, [30], 7)
    bins = histogram_bins(pixels)
    boxes, sizes = group(describe(labels, bins), Strategy(*weights))
    assert len(boxes) == 2 * labels.max() + 1
    for box, size in zip(boxes[labels.max() + 1 :], sizes[labels.max() + 1 :], strict=True):
        now, options = describe(labels, bins), []  # from the pixels, where the kernel updates histograms
        for pair in now.pairs:
            rows, columns = np.nonzero(np.isin(labels, pair))
            hull = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
            gaps = (hull[2] - hull[0]) * (hull[3] - hull[1]) - len(rows)
            shared = [histograms[pair].min(axis=0).sum() for histograms in (now.colours, now.textures)]
            similarity = np.dot(weights, [*shared, 1 - len(rows) / labels.size, 1 - gaps / labels.size])
            options.append((similarity, hull == box.tolist() and len(rows) == size, *pair))
        similarity, _, first, second = max(option for option in options if option[1])
        assert similarity > max(options)[0] - 1e-5
        merged = np.where(labels == second, first, labels)
        labels = np.unique(merged, return_inverse=True)[1].astype(np.int32)
