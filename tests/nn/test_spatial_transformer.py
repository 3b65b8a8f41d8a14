import pytest
import torch
from torch import nn
from torch.nn import functional

from boxwright.nn.spatial_transformer import (
    Localiser,
    SpatialTransformer,
    compose,
    sample,
    window_areas,
    window_boxes,
)


def random(*shape):
    return torch.rand(shape, generator=torch.manual_seed(sum(shape)))


def localiser(count=1, motion="rotate", trained=False):
    torch.manual_seed(count)
    made = Localiser(nn.Conv2d(3, 8, 4, 4), 8, count, cues=2, motion=motion)
    for layer in (made.score, made.shape) if trained else ():
        nn.init.normal_(layer.weight)
    return made


def test_sampling_agrees_with_torchs_affine_grid_also_under_autocast():
    maps, windows = random(2, 3, 20, 20), 2 * random(2, 4, 2, 3) - 1
    grid = functional.affine_grid(windows.flatten(0, 1), [8, 3, 9, 9], align_corners=False)
    expected = functional.grid_sample(maps.repeat_interleave(4, 0), grid, align_corners=False)
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(sample(maps, windows, 9), expected, atol=1e-5, rtol=0)


def test_a_window_on_a_wide_picture_shows_the_crop_that_its_box_names():
    maps, window = random(1, 3, 20, 40), torch.tensor([[[[0.25, 0, 0.5], [0, 0.25, -0.1]]]])
    assert window_boxes(window, torch.tensor([40.0, 20])).flatten().tolist() == pytest.approx([25, 3, 35, 13])
    torch.testing.assert_close(sample(maps, window, 10), maps[..., 3:13, 25:35], atol=1e-5, rtol=0)
    assert window_areas(window).item() == 1 / 16


def test_a_turned_windows_box_holds_its_corners():
    diamond = torch.tensor([[0.25, -0.25, 0], [0.25, 0.25, 0]])
    assert window_boxes(diamond, torch.tensor([40.0, 40])).tolist() == [10, 10, 30, 30]


def test_composing_is_the_product_of_homogeneous_matrices():
    outer, inner = random(5, 2, 3), random(5, 2, 3).flip(0)
    bottom = torch.tensor([0.0, 0, 1]).expand(5, 1, 3)
    torch.testing.assert_close(compose(outer, inner), outer @ torch.cat([inner, bottom], dim=1))


@pytest.mark.parametrize("counts", [(), (1,), (3,), (2, 1, 1)])
def test_it_starts_as_the_identity(counts):
    maps, count = random(2, 3, 16, 16), max(counts, default=1)
    views, windows, _ = SpatialTransformer([localiser(each, "affine") for each in counts], 16)(maps)
    torch.testing.assert_close(windows, torch.eye(2, 3).expand(2, count, 2, 3))
    torch.testing.assert_close(views, maps.repeat_interleave(count, 0))


def test_in_a_chain_each_window_is_refined_from_its_own_view():
    maps, first, second = random(2, 3, 24, 24), localiser(2, trained=True), localiser(trained=True)
    _, windows, _ = SpatialTransformer([first, second], 16)(maps)
    for picture, found in zip(maps[:, None], windows, strict=True):
        outer = SpatialTransformer([first], 16)(picture)[1]
        torch.testing.assert_close(found, compose(outer[0], second(sample(picture, outer, 16))[0][:, 0]))


@pytest.mark.parametrize(
    ("motion", "upright", "square"), [("zoom", True, True), ("rotate", False, True), ("affine", False, False)]
)
def test_motion_limits_the_window(motion, upright, square):
    (a, b, _), (c, d, _) = localiser(motion=motion, trained=True)(random(1, 3, 16, 16))[0][0, 0].tolist()
    assert (b == c == 0, (a, b) == (d, -c)) == (upright, square)


def test_the_samplers_gradient_alone_teaches_it_to_follow_a_spot_and_zoom():
    steps = torch.arange(32) + 0.5
    centres = 8 + 16 * random(16, 2)

    def spots(centres, radius):
        x, y = (((steps - centres[:, axis, None]) / radius) ** 2 for axis in range(2))
        return (-x[:, None] - y[:, :, None]).exp()[:, None].expand(-1, 3, -1, -1)

    transformer = SpatialTransformer([localiser(motion="zoom")], 32)
    optimiser = torch.optim.Adam(transformer.parameters(), 0.05)
    for _ in range(100):
        views, windows, _ = transformer(spots(centres, 4))
        optimiser.zero_grad()
        (views - spots(torch.full((1, 2), 16), 8)).square().sum().backward()
        optimiser.step()
    assert (16 + 16 * windows[:, 0, :, 2] - centres).abs().mean() < 1
    assert window_areas(windows).mean().item() == pytest.approx(0.25, abs=0.05)
