import copy

import pytest
import torch
from timm.layers import BatchNormAct2d
from torch import nn

from boxwright.nn.cpu_layers import accelerate


def fixed(layer):
    layer.running_mean.normal_(3)
    layer.running_var.uniform_(0.5, 2)
    return layer.eval()


LAYERS = {
    "depthwise 3": lambda: nn.Conv2d(24, 24, 3, 1, 1, groups=24, bias=False),
    "depthwise 5, stride 2": lambda: nn.Conv2d(24, 24, 5, 2, 2, groups=24, bias=False),
    "batch norm": lambda: nn.BatchNorm2d(24),
    "batch norm and ReLU": lambda: BatchNormAct2d(24),
    "fixed batch norm and ReLU": lambda: fixed(BatchNormAct2d(24)),
    "fixed batch norm": lambda: fixed(nn.BatchNorm2d(24)),
    "batch norm and SiLU": lambda: BatchNormAct2d(24, act_layer=nn.SiLU),
}


@pytest.mark.parametrize("shape", [(3, 24, 9, 14), (1, 24, 2, 1)])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 2e-4), (torch.bfloat16, 2e-2)])
@pytest.mark.parametrize("name", LAYERS)
def test_outputs_gradients_and_statistics_equal_torchs(name, dtype, tolerance, shape):
    torch.manual_seed(0)
    fast = LAYERS[name]()
    for weight in fast.parameters():
        nn.init.normal_(weight)
    plain = copy.deepcopy(fast).double()
    accelerate(fast)
    assert "forward" in vars(fast)

    inputs = (3 + torch.randn(shape)).to(dtype)
    flowing = torch.randn_like(plain.eval()(inputs.double())).to(dtype)
    results = []
    for layer, given in ((fast, inputs.clone()), (plain.train(fast.training), inputs.double())):
        outputs = layer(given.requires_grad_())
        outputs.backward(flowing.to(outputs.dtype))
        statistics = [value for value in layer.buffers() if value.is_floating_point()]
        results.append([outputs, given.grad, *(weight.grad for weight in layer.parameters()), *statistics])
    for ours, theirs in zip(*results, strict=True):
        assert (ours - theirs).abs().max() <= tolerance * max(1, theirs.abs().max())


def test_a_nan_is_not_hidden_by_the_fused_relu():
    layer, inputs = BatchNormAct2d(8), torch.randn(2, 8, 4, 4)
    accelerate(layer)
    inputs[0, 3, 0, 0] = torch.nan
    assert layer(inputs)[:, 3].isnan().all()


@pytest.mark.parametrize("height", [1, 2])
def test_a_strided_convolution_on_a_map_one_cell_wide_gets_the_right_gradient(height):
    torch.manual_seed(0)
    layer, inputs = nn.Conv2d(48, 48, 3, 2, 1), torch.randn(8, 48, height, 1)
    layer.to(memory_format=torch.channels_last)
    (expected,) = torch.autograd.grad(layer(inputs).square().sum(), layer.weight)
    accelerate(layer)
    with torch.autocast("cpu", torch.bfloat16):
        outputs = layer(inputs.bfloat16())
    (found,) = torch.autograd.grad(outputs.float().square().sum(), layer.weight)
    torch.testing.assert_close(found, expected, atol=0.05 * expected.abs().max(), rtol=0)
