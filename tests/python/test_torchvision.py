"""Random steps have the distributions of torchvision's. `./dev.sh test-full` runs this."""

import numpy as np
import pytest
from PIL import Image
from pixmill import Input

torch = pytest.importorskip("torch")
v2 = pytest.importorskip("torchvision.transforms.v2")

COUNT = 1500
# Two samples of one distribution differ by more than this once in 100,000 times.
LARGEST_DISTANCE = 2.47 * np.sqrt(2 / COUNT)

x = Input()
PAIRS = {
    "resized_crop": (x.random_resized_crop(24), v2.RandomResizedCrop(24)),
    "thin_resized_crop": (
        x.random_resized_crop(24, scale=(0.5, 1), ratio=(0.5, 0.8)),
        v2.RandomResizedCrop(24, scale=(0.5, 1), ratio=(0.5, 0.8)),
    ),
    "crop": (
        x.random_crop(50, padding=2, pad_if_needed=True, border="reflect_101"),
        v2.RandomCrop(50, padding=2, pad_if_needed=True, padding_mode="reflect"),
    ),
    "flip": (x.random_flip(horizontal=0.3), v2.RandomHorizontalFlip(0.3)),
    "affine": (
        x.random_affine(
            degrees=(0, 30), translate=(0.1, 0.3), scale=(0.7, 1), shear=(0, 20, -9, 0),
            interpolation="nearest",
        ),
        v2.RandomAffine((0, 30), translate=(0.1, 0.3), scale=(0.7, 1), shear=(0, 20, -9, 0)),
    ),
    "perspective": (
        x.random_perspective(distortion=0.6, interpolation="nearest", probability=0.5),
        v2.RandomPerspective(0.6, interpolation=v2.InterpolationMode.NEAREST),
    ),
    "jitter": (
        x.color_jitter(brightness=0.4, contrast=(0.2, 1), saturation=0.8, hue=0.2),
        v2.ColorJitter(0.4, (0.2, 1), 0.8, 0.2),
    ),
    "erasing": (
        x.random_erasing(ratio=(1, 3), probability=0.5),
        v2.Compose([v2.PILToTensor(), v2.RandomErasing(ratio=(1, 3)), v2.ToPILImage()]),
    ),
    "rand_augment": (x.rand_augment(magnitude=20), v2.RandAugment(magnitude=20)),
    "trivial_augment": (x.trivial_augment(), v2.TrivialAugmentWide()),
}  # fmt: skip


def measures(images):
    """Each channel's mean in each quarter, and its deviation."""
    count, height, width, _ = images.shape
    quarters = images.reshape(count, 2, height // 2, 2, width // 2, 3).mean((2, 4))
    return np.hstack([quarters.reshape(count, -1), images.std((1, 2))]).round(1).T


def distance(a, b):
    """Kolmogorov and Smirnov's."""
    both = np.concatenate([a, b])
    below = [np.searchsorted(np.sort(each), both, "right") / len(each) for each in (a, b)]
    return abs(below[0] - below[1]).max()


@pytest.mark.parametrize("name", PAIRS)
def test_the_images_are_distributed_alike(client, name):
    graph, transform = PAIRS[name]
    columns, rows = np.meshgrid(np.arange(60), np.arange(40))
    speckle = np.random.default_rng(1).integers(40, 200, rows.shape)
    image = np.dstack([30 + 3 * columns, 220 - 4 * rows, speckle]).astype(np.uint8)
    torch.manual_seed(1)
    theirs = np.stack([transform(Image.fromarray(image)) for _ in range(COUNT)])
    ours = client.batch(graph, np.stack([image] * COUNT), seed=1).array
    assert ours.shape == theirs.shape
    distances = [distance(a, b) for a, b in zip(measures(ours), measures(theirs), strict=True)]
    assert max(distances) < LARGEST_DISTANCE
