import numpy as np
import torch
from pytest import approx
from scipy.special import expit
from torch import nn

from marine_perception.networks.attention import IAFF, EdgeBranch, apply_simam
from marine_perception.networks.blocks import DSSPPF
from marine_perception.networks.gelan_blocks import SwitchableAtrousConv


def create_impulse(side):
    x = torch.zeros(1, 1, side, side)
    x[0, 0, side // 2, side // 2] = 1
    return x


def test_simam_amplifies_outlier():
    x = torch.tensor([[[[1.0, 1], [1, 5]]]])  # mean 2, variance 12 / 3
    expected = [expit(1 / 16.0004 + 0.5)] * 3 + [5 * expit(9 / 16.0004 + 0.5)]
    assert apply_simam(x).flatten().tolist() == approx(expected, rel=1e-4)


def test_edge_branch_preserves_one_pixel_line():
    images = torch.zeros(1, 3, 8, 8)
    images[..., 1] = 1
    x_gradients, y_gradients = EdgeBranch(8).compute_gradients(images)[0]
    np.testing.assert_allclose(x_gradients, [[2, 0], [2, 0]], atol=1e-6)  # two of four columns respond with 4
    np.testing.assert_allclose(y_gradients, 0, atol=1e-6)


def test_dssppf_receptive_radius_grows_with_dilation():
    pyramid = DSSPPF(1, 1, 1)
    pyramid.reduce = nn.Identity()
    pyramid.merge = nn.Identity()
    nn.init.ones_(pyramid.shared.weight)
    receptive_radii = [int(level.nonzero().max()) - 12 for level in pyramid(create_impulse(25))[0]]
    assert receptive_radii == [0, 1, 4, 9]


def test_saconv_switch_blends_two_dilations():
    conv = SwitchableAtrousConv(1, 1)
    conv.mix = nn.Identity()
    nn.init.ones_(conv.near.weight)
    nn.init.ones_(conv.difference)
    assert conv(create_impulse(9))[0, 0, 4].tolist() == [0, 0, 0, 1, 1, 1, 0, 0, 0]
    nn.init.constant_(conv.switch.bias, 0.25)
    assert conv(create_impulse(9))[0, 0, 4].tolist() == [0, 1.5, 0, 0.25, 1.75, 0.25, 0, 1.5, 0]


def test_iaff_feeds_first_fusion_to_second_gate():
    fusion = IAFF(1)
    fusion.first = nn.Sigmoid()
    fusion.second = nn.Sigmoid()
    first_gate = expit(2 - 1)
    second_gate = expit(first_gate * 2 - (1 - first_gate))
    assert fusion(torch.tensor(2.0), torch.tensor(-1.0)) == approx(second_gate * 2 - (1 - second_gate))
