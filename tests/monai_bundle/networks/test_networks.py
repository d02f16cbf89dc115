import pytest
import torch
from torch import nn

from monai_bundle.scripts.networks.blocks import Parallel, Subsample
from monai_bundle.scripts.networks.deployed import BrainTumorNet
from monai_bundle.scripts.networks.mpfan import MPFAN
from monai_bundle.scripts.networks.pcnn import PCNN


def layers(network, kind):
    return [module for module in network.modules() if isinstance(module, kind)]


def parameters(network):
    return sum(parameter.numel() for parameter in network.parameters())


@pytest.mark.parametrize("trunk", [PCNN().trunk, BrainTumorNet().detector.trunk], ids=["paper", "deployed"])
def test_pcnn_has_the_papers_layers(trunk):
    assert len(layers(trunk, nn.Conv2d)) == len(layers(trunk, nn.BatchNorm2d)) == 57
    assert len(layers(trunk, nn.MaxPool2d)) == 13
    blocks = (trunk.block_a, trunk.block_b, trunk.block_c)
    assert [len(layers(block, Parallel)) for block in blocks] == [3, 5, 2]
    assert [{conv.kernel_size for conv in layers(block, nn.Conv2d)} for block in blocks] == [
        {(1, 1), (3, 3), (1, 3), (3, 1)},
        {(1, 1), (1, 5), (5, 1)},
        {(1, 1), (1, 7), (7, 1)},
    ]


def test_pcnn_ends_in_an_8x8_average_and_one_output():
    network, image = PCNN().eval(), torch.zeros(2, 3, 224, 224)
    assert [features.shape[1:] for features in network.trunk(image)] == [(128, 29, 29), (256, 15, 15), (384, 8, 8)]
    assert network(image).shape == (2, 1)
    assert round(parameters(network) / 1e6, 1) == 1.2


def test_mpfan_follows_algorithm_1():
    network, image = MPFAN().eval(), torch.zeros(2, 3, 120, 120)
    assert (len(layers(network, nn.Conv2d)), len(layers(network, nn.MaxPool2d))) == (19, 5)
    assert [(dense.in_features, dense.out_features) for dense in layers(network, nn.Linear)] == [
        (9600, 2048),
        (2048, 512),
        (512, 4),
    ]
    assert [dropout.p for dropout in layers(network, nn.Dropout)] == [0.4, 0.4]
    assert network(image).shape == (2, 4)
    assert round(parameters(network) / 1e6, 2) == 21.45


def test_subsampling_first_equals_a_stride_of_two():
    image, kernel = torch.rand(1, 3, 15, 15), torch.rand(4, 3, 1, 1)
    torch.testing.assert_close(torch.conv2d(Subsample()(image), kernel), torch.conv2d(image, kernel, stride=2))
