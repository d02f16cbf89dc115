import cv2
import numpy as np
import pytest
import torch
from scipy import ndimage, signal

from monai_bundle.scripts.transforms.filters import Clahe, WienerSmooth
from tests.studies import tumor_volume


def head(rows, columns):
    pixels = tumor_volume().pixels[12]
    return cv2.resize(pixels / pixels.max(), (columns, rows))


@pytest.mark.parametrize("shape", [(224, 224), (120, 120), (101, 150), (96, 77)])
@pytest.mark.parametrize("clip_limit", [2.0, 4.0])
def test_clahe_matches_opencv(shape, clip_limit):
    image = (head(*shape) * 255).astype(np.uint8)
    ours = (Clahe(clip_limit)(torch.from_numpy(image) / 255) * 255).round().numpy()
    difference = np.abs(ours - cv2.createCLAHE(clip_limit, (8, 8)).apply(image))
    assert difference.max() <= 1
    assert difference.mean() < 0.01


@pytest.mark.parametrize("window", [3, 5])
def test_wiener_and_smoothing_match_scipy(window):
    image = head(120, 120) + np.random.default_rng(0).normal(0, 0.02, (120, 120))
    expected = ndimage.gaussian_filter(signal.wiener(image, window), 0.5, mode="nearest")
    np.testing.assert_allclose(WienerSmooth(window)(torch.from_numpy(image)), expected, atol=1e-4)


def test_wiener_gives_no_nan_on_a_flat_image():
    assert torch.equal(WienerSmooth()(torch.zeros(1, 16, 16)), torch.zeros(1, 16, 16))


@pytest.mark.parametrize("transform", [Clahe(), WienerSmooth()])
def test_each_image_of_a_batch_is_filtered_alone(transform):
    batch = torch.rand(2, 3, 32, 32, generator=torch.Generator().manual_seed(0)) * torch.rand(2, 3, 1, 1)
    torch.testing.assert_close(transform(batch)[1, 2], transform(batch[1, 2]))
