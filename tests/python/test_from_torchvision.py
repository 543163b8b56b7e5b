"""from_torchvision beside torchvision and timm themselves. `./dev.sh test-full` runs this."""

import os
import random
import warnings

import numpy as np
import pixmill
import pytest
from numpy.testing import assert_allclose
from PIL import Image
from sample_files import opened, random_files, unusual_files
from test_torchvision import COUNT, LARGEST_DISTANCE, distance, measures

torch = pytest.importorskip("torch")
torchvision = pytest.importorskip("torchvision")
timm = pytest.importorskip("timm")
v1, v2 = torchvision.transforms, pytest.importorskip("torchvision.transforms.v2")
Mode = v1.InterpolationMode
own = timm.data.transforms

ROUNDS = int(os.environ.get("PIXMILL_ROUNDS", 10))
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def start(t, kind):
    """The transforms that make that kind of image."""
    if kind == "pillow":
        return []
    if t is v1:
        return [v1.PILToTensor() if kind == "bytes" else v1.ToTensor()]
    return [v2.ToImage()] + ([v2.ToDtype(torch.float32, scale=True)] if kind == "floats" else [])


def fixed_cases(t, kind, r):
    """Transforms that draw nothing, and the levels by which they may differ."""
    white = 1 if kind == "floats" else 255

    def n(low=5, high=60):
        return int(r.integers(low, high))

    def one(*choices):
        return choices[r.integers(len(choices))]

    def same(low, high):
        return (float(r.uniform(low, high)),) * 2

    smooth = one(Mode.BILINEAR, Mode.BICUBIC)
    mode = one(smooth, Mode.NEAREST)
    if kind == "pillow":
        mode = one(mode, Mode.LANCZOS, Mode.BOX, Mode.HAMMING, Mode.NEAREST_EXACT)
    through_floats = int(kind == "bytes" and t is v1)
    border = one("constant", "edge", "reflect", "symmetric")
    fill = one(0, 1) if t is v1 and kind != "pillow" else one(0, (white, 0, white))
    if kind != "pillow" and border != "constant":
        fill = 0  # torchvision refuses a colour there.
    cases = [
        (t.Resize(n(), mode), through_floats),
        (t.Resize((n(), n()), mode), through_floats),
        (t.Resize([n(20, 40)], mode, max_size=n(41)), through_floats),
        (t.Resize((n(), n()), antialias=False), int(kind == "bytes")),
        (t.CenterCrop(one(n(), (n(), n()))), 0),
        (t.Pad(one(3, (1, 4), (4, 0, 2, 7), (-2, 3, 1, -1)), fill, border), 0),
        (t.FiveCrop((n(2, 9), n(2, 9))), 0),
        (t.TenCrop(n(2, 9), vertical_flip=one(True, False)), 0),
        (t.RandomHorizontalFlip(1), 0),
        (t.RandomVerticalFlip(one(0, 1)), 0),
        (t.Grayscale(one(1, 3)), int(kind == "bytes")),
        (t.RandomGrayscale(1), int(kind == "bytes")),
        (t.RandomInvert(1), 0),
        (t.RandomSolarize(0.4 if kind == "floats" else n(0, 255), 1), 0),
        (t.RandomAutocontrast(1), int(kind == "bytes")),
        (t.RandomAdjustSharpness(r.uniform(0, 2), 1), int(kind == "bytes")),
        (t.ColorJitter(brightness=same(0, 2)), int(kind == "bytes")),
        (t.GaussianBlur((one(3, 7), one(1, 7)), same(0.2, 3)), int(kind != "floats")),
        (t.RandomApply([t.RandomInvert(1), t.CenterCrop(7)], one(0, 1)), 0),
        (t.RandomChoice([t.CenterCrop(7), t.Pad(1)], one([0, 1], [3, 0])), 0),
    ]
    if kind != "floats" or t is v2:
        cases += [(t.RandomPosterize(n(1, 8), 1), 0), (t.RandomEqualize(1), 0)]
    if kind != "bytes":
        cases += [(t.ColorJitter(contrast=same(0, 2)), 0), (t.ColorJitter(hue=same(-0.5, 0.5)), 0)]
    if kind == "floats":
        cases += [
            (t.Normalize(r.uniform(0, 1, 3).tolist(), [0.5]), 0),
            (t.Compose([t.RandomInvert(1), t.ToPILImage()]), 0),
            (t.Compose([t.RandomInvert(1), t.ConvertImageDtype(torch.uint8)]), 0),
        ]
    if kind == "pillow":
        turn, center = (n(-170, 170) + 0.25,) * 2, one(None, (n(), n()))
        for warp, levels in [(Mode.NEAREST, 0), (smooth, 1)]:
            cases += [
                (t.RandomRotation(turn, warp, center=center, fill=fill), levels),
                (t.RandomRotation(turn, warp, expand=True), levels),
                (
                    t.RandomAffine(turn, None, (0.75,) * 2, (9, 9, -4, -4), warp, fill, center),
                    levels,
                ),
            ]
        cases += [
            (own.ResizeKeepRatio((n(), n()), one(0, 1, 0.4), "bicubic"), 0),
            (own.CenterCropOrPad((n(), n()), fill, border), 0),
            (own.TrimBorder(n(0, 4)), 0),
            (one(own.ToNumpy(), own.ToTensor(), own.MaybeToTensor(), own.MaybePILToTensor()), 0),
            (
                torchvision.models.ResNet50_Weights.DEFAULT.transforms(
                    resize_size=n(), crop_size=n()
                ),
                0,
            ),
        ]
    if t is v2:
        cases += [
            (v2.Resize(None, max_size=n(20)), 0),
            (v2.RandomShortestSize([n()], one(None, n(20))), 0),
            (v2.RandomResize(side := n(), side + 1), 0),
            (v2.Compose([v2.Grayscale(), v2.RGB()]), int(kind == "bytes")),
            (v2.ToDtype(torch.float32), 0),
            (v2.Pad(2, {Image.Image: 9, torchvision.tv_tensors.Image: 1, "others": 5}), 0),
        ]
    if t is v2 and kind != "floats":
        cases += [(v2.JPEG(n(5, 100)), 0)]
    return cases


def as_array(result):
    return (
        np.stack(list(map(np.asarray, result))) if isinstance(result, tuple) else np.asarray(result)
    )


@pytest.mark.parametrize("seed", range(ROUNDS))
@pytest.mark.parametrize("kind", ["pillow", "bytes", "floats"])
@pytest.mark.parametrize("t", [v1, v2], ids=["v1", "v2"])
def test_transforms_that_draw_nothing_give_the_same_pixels(client, t, kind, seed):
    r = np.random.default_rng([seed, len(kind), t is v1])
    files, wrong = random_files(r, 2, 100), []
    for transform, levels in fixed_cases(t, kind, r):
        whole = t.Compose([*start(t, kind), transform])
        work = pixmill.from_torchvision(whole)
        for file in files:
            expected = as_array(whole(opened(file).convert("RGB")))
            actual = client.run(work, file)
            if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
                wrong.append((transform, actual.shape, actual.dtype, expected.shape))
            elif (error := abs(actual.astype(float) - expected)).max() > levels + 2e-5:
                wrong.append((transform, error.max(), (error > levels + 2e-5).mean()))
    assert not wrong, "\n".join(map(str, wrong))


def test_files_are_opened_as_pillow_converts_them(client):
    work = pixmill.from_torchvision(v1.ToTensor())
    for name, file in unusual_files().items():
        expected = v1.ToTensor()(opened(file).convert("RGB"))
        assert_allclose(client.run(work, file), expected, rtol=0, atol=0, err_msg=name)


def training(**settings):
    return timm.data.create_transform(24, is_training=True, **settings)


def timm_policy(text, **settings):
    make = timm.data.rand_augment_transform if "rand" in text else timm.data.auto_augment_transform
    return make(text, {"translate_const": 12, "img_mean": (124, 116, 104), **settings})


def timm_change(name, magnitude, spread, **settings):
    settings |= {"translate_const": 12, "magnitude_std": spread}
    return timm.data.auto_augment.AugmentOp(name, 0.9, magnitude, settings)


def erasing(**settings):
    return [v1.ToTensor(), timm.data.random_erasing.RandomErasing(0.8, device="cpu", **settings)]


THREE = [v1.RandomInvert(1), v1.RandomSolarize(100, 1), v1.ColorJitter(brightness=(0.5, 0.5))]
RANDOM = {
    "resized_crop": [v2.ToImage(), v2.RandomResizedCrop((20, 24), (0.3, 1), (0.5, 1))],
    "crop_v1": [v1.RandomCrop((50, 40), (1, 2, 9, 0), pad_if_needed=True, fill=(9, 200, 0))],
    "crop_v2": [v2.RandomCrop(40, (1, 2, 9, 0), padding_mode="edge")],
    "rotation": [v1.RandomRotation((10, 70), Mode.BICUBIC, center=(5, 9))],
    "affine": [v2.ToImage(), v2.RandomAffine(20, (0.1, 0.3), shear=10, fill=200)],
    "perspective": [v1.RandomPerspective(0.6, 0.7)],
    "jitter": [v1.ToTensor(), v1.ColorJitter(0.4, 0.3, 0.8, 0.2), v1.RandomGrayscale(0.3)],
    "distort": [v2.RandomPhotometricDistort(p=0.6)],
    "permutation": [v2.RandomChannelPermutation()],
    "blur": [v1.GaussianBlur(5)],
    "noise": [v2.ToImage(), v2.ToDtype(torch.float32, True), v2.GaussianNoise(0.1, 0.2)],
    "erasing": [v1.ToTensor(), v1.RandomErasing(0.7, value="random")],
    "apply": [v1.RandomApply(torch.nn.ModuleList(THREE[1:]), 0.3)],
    "choice": [v2.RandomChoice(THREE, [1, 2, 5])],
    "order": [v1.RandomOrder(THREE)],
    "scale_jitter": [v2.ScaleJitter((50, 20), (0.5, 2)), v2.CenterCrop(40)],
    "shortest_size": [v2.RandomShortestSize([20, 30, 50], 60), v2.CenterCrop(40)],
    "resize": [v2.RandomResize(30, 33), v2.CenterCrop(40)],
    "rand_augment": [v1.RandAugment(1, 20, interpolation=Mode.BILINEAR, fill=[9, 9, 99])],
    "trivial_augment": [v2.TrivialAugmentWide(interpolation=Mode.BILINEAR)],
    "auto_augment_v1": [v1.AutoAugment(v1.AutoAugmentPolicy.SVHN)],
    "auto_augment_v2": [v2.AutoAugment(v1.AutoAugmentPolicy.CIFAR10, Mode.BILINEAR)],
    "timm": training(interpolation="random", vflip=0.2, grayscale_prob=0.2, gaussian_blur_prob=0.3),
    "timm_recipe": training(auto_augment="rand-m9-mstd0.5-inc1", re_prob=0.25, re_mode="pixel"),
    "timm_rkrc": training(train_crop_mode="rkrc"),
    "timm_rkrr": training(train_crop_mode="rkrr", color_jitter_prob=0.5),
    "timm_rand": timm_policy("rand-m7-mstd101-n1-p0.9"),
    "timm_weighted": timm_policy("rand-m12-mmax15-mstd3-n1-tweights"),
    "timm_v0": timm_policy("v0"),
    "timm_original": timm_policy("originalr-mstd0.5"),
    "timm_erasing": erasing(mode="rand", max_count=3),
    **{
        f"timm_{name}_{spread}": timm_change(name, 7, spread)
        for name in ["Posterize", "PosterizeIncreasing", "Solarize", "SolarizeAdd", "Desaturate"]
        for spread in (3, np.inf)
    },
    "timm_translate": timm_change("TranslateY", 5, 1),
}


@pytest.mark.parametrize("name", RANDOM)
def test_random_transforms_are_distributed_alike(client, name):
    transform = v1.Compose(RANDOM[name]) if isinstance(RANDOM[name], list) else RANDOM[name]
    columns, rows = np.meshgrid(np.arange(60), np.arange(40))
    speckle = np.random.default_rng(1).integers(40, 200, rows.shape)
    image = np.dstack([30 + 3 * columns, 220 - 4 * rows, speckle]).astype(np.uint8)
    for seed in (torch.manual_seed, random.seed, np.random.seed):
        seed(1)
    theirs = np.stack([transform(Image.fromarray(image)) for _ in range(COUNT)])
    batch = client.batch(pixmill.from_torchvision(transform), np.stack([image] * COUNT), seed=1)
    assert (batch.errors, batch.array.shape, batch.array.dtype) == ({}, theirs.shape, theirs.dtype)

    def measured(images):
        images = images if images.shape[-1] == 3 else images.transpose(0, 2, 3, 1)
        return measures(images.astype(float) * (1 if images.dtype == np.uint8 else 50))

    pairs = zip(measured(batch.array), measured(theirs), strict=True)
    assert max(distance(a, b) for a, b in pairs) < LARGEST_DISTANCE


class Subclass(v1.Resize):
    pass


@pytest.mark.parametrize(
    ("transform", "named"),
    [
        (v1.Lambda(abs), "Lambda"),
        (v1.Compose([v2.RandomApply([v2.ElasticTransform()])]), "ElasticTransform"),
        (v2.AugMix(), "AugMix"),
        (Subclass(3), "Subclass"),
        (v1.Compose([start]), "start"),
        (v1.Normalize([0.5], [0.5]), "Normalize.*ToTensor"),
        (v2.RandomChoice([v2.Grayscale(), v2.Identity()]), "RandomChoice.*channels"),
        (v2.Compose([v2.ToImage(), v2.ToDtype(torch.float64)]), "ToDtype.*float64"),
        (v1.Compose([v1.FiveCrop(3), v1.ToTensor()]), "ToTensor.*crops"),
        (training(auto_augment="3a"), "AutoAugment.*GaussianBlurRand"),
        (training(auto_augment="augmix-m5"), "AugMixAugment"),
    ],
)
def test_what_cannot_be_expressed_is_named(transform, named):
    with pytest.raises(ValueError, match=named):
        pixmill.from_torchvision(transform)


def test_a_larger_difference_is_a_warning():
    with pytest.warns(RuntimeWarning, match="ColorJitter.*UINT8 tensor"):
        pixmill.from_torchvision(v2.Compose([v2.ToImage(), v2.ColorJitter(hue=0.1)]))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        pixmill.from_torchvision(v2.Compose([v2.ColorJitter(hue=0.1), v2.ToImage()]))
