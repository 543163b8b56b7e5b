"""from_pretrained beside transformers and timm, with random settings. `test-full` runs this."""

import json
import os

import numpy as np
import pixmill
import pytest
from numpy.testing import assert_allclose
from pixmill._processors import PROCESSORS
from sample_files import files_with_a_transparent_color, opened, random_files, unusual_files
from test_importing import steps_of

transformers = pytest.importorskip("transformers")
timm = pytest.importorskip("timm")

ROUNDS = int(os.environ.get("PIXMILL_ROUNDS", 40))


class Draw:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)

    def side(self, low=8, high=70):
        return int(self.random.integers(low, high))

    def one(self, *choices):
        return choices[self.random.integers(len(choices))]

    def often(self):
        return bool(self.random.random() < 0.8)

    def sides(self):
        return {"height": self.side(), "width": self.side()}

    def fixed_size(self):
        return self.one(self.sides(), self.side(), [self.side(), self.side()])

    def size(self):
        return self.one(
            self.fixed_size(),
            {"shortest_edge": self.side()},
            {"shortest_edge": self.side(20, 50), "longest_edge": self.side(30, 90)},
            {"max_height": self.side(20), "max_width": self.side(20)},
        )

    def values(self):
        return {
            "resample": self.one(0, 1, 2, 2, 3, 3, 4, 5),
            "do_rescale": self.often(),
            "rescale_factor": self.one(1 / 255, 1 / 127.5),
            "do_normalize": self.often(),
            "image_mean": self.one(0.5, self.random.uniform(0, 1, 3).tolist()),
            "image_std": self.one(0.5, self.random.uniform(0.2, 1, 3).tolist()),
            "do_convert_rgb": self.often(),
        }

    def plain(self):
        crop = self.one(True, False)
        return {
            "size": self.size(),
            "do_resize": self.often(),
            "do_center_crop": crop,
            "crop_size": self.fixed_size(),
            "do_pad": self.one(True, not crop),
            "pad_size": self.one(None, 71) if crop else None,
        }

    def ConvNext(self):
        side = self.one(self.side(), self.side(), 384)
        size = {"size": self.one(side, {"shortest_edge": side})}
        crop = {"do_center_crop": not self.often(), "crop_size": self.fixed_size()}
        return size | crop | {"crop_pct": self.one(0.875, 0.95, 1.0, 1.2), "do_pad": True}

    def Siglip2(self):
        return {"patch_size": self.side(2, 17), "max_num_patches": self.side(1, 90)}

    def Detr(self):
        capped = {"shortest_edge": self.side(20, 50), "longest_edge": self.side(30, 90)}
        within = {"max_height": self.side(20), "max_width": self.side(20)}
        size = self.one(capped, within, self.sides(), self.side(20, 50))
        padding = {"pad_size": self.one(None, None, {"height": 151, "width": 160})}
        return {"size": size, "max_size": self.side(30, 90), "do_resize": self.often()} | padding

    def Sam(self):
        side = self.side(20)
        crop = {"do_center_crop": not self.often(), "crop_size": 17}
        return {"size": {"longest_edge": side}, "pad_size": self.one(side, 80, None)} | crop

    def Qwen2VL(self):
        least = self.side(50, 5000)
        most = least + self.side(0, 6000)
        return {
            "patch_size": self.side(2, 15),
            "merge_size": self.side(1, 4),
            "temporal_patch_size": self.side(1, 4),
            **self.one(
                {"min_pixels": least, "max_pixels": most},
                {"size": {"shortest_edge": least, "longest_edge": most}},
                {
                    "size": {"min_pixels": 1, "max_pixels": 2},
                    "min_pixels": least,
                    "max_pixels": most,
                },
            ),
        }

    def LlavaNext(self):
        tile = self.side(8, 40)
        grids = self.random.integers(1, 5, (self.side(1, 7), 2))
        side = self.one(tile, tile, self.side())
        return {
            "size": self.one({"shortest_edge": side}, {"height": side, "width": side}),
            "crop_size": tile,
            "do_resize": self.often(),
            "image_grid_pinpoints": (tile * grids).tolist(),
        }

    def GotOcr2(self):
        least = self.side(1, 4)
        tiles = {"min_patches": least, "max_patches": least + self.side(0, 10)}
        return {"size": self.fixed_size(), "crop_to_patches": self.often()} | tiles

    def Gemma3(self):
        return {
            "size": self.fixed_size(),
            "do_pan_and_scan": self.often(),
            "pan_and_scan_min_crop_size": self.side(4, 40),
            "pan_and_scan_max_num_crops": self.side(1, 7),
            "pan_and_scan_min_ratio_to_activate": self.one(1.0, 1.2, 2.0),
        }


def assert_as_transformers(client, folder, files, **overrides):
    processor = transformers.AutoImageProcessor.from_pretrained(folder, backend="pil", **overrides)
    images = [transformers.image_utils.load_image(opened(file)) for file in files]
    expected = processor(images, return_tensors="np")
    batch = client.batch(pixmill.from_pretrained(folder, **overrides), files)
    assert batch.errors == {}
    assert set(batch.arrays) == set(expected)
    for name, array in expected.items():
        assert (batch[name].shape, batch[name].dtype) == (array.shape, array.dtype), name
        assert_allclose(batch[name], array, rtol=0, atol=1e-5, err_msg=name)


def write_config(folder, name, settings):
    config = {"image_processor_type": f"{name}ImageProcessor", **settings}
    (folder / "preprocessor_config.json").write_text(json.dumps(config))


@pytest.mark.parametrize("seed", range(ROUNDS))
@pytest.mark.parametrize("name", PROCESSORS)
def test_random_settings(client, tmp_path, name, seed):
    draw = Draw([seed, *name.encode()])
    values, geometry = draw.values(), getattr(draw, name, draw.plain)()
    overrides = values if seed % 2 else {}
    write_config(tmp_path, name, geometry if overrides else geometry | values)
    assert_as_transformers(client, tmp_path, random_files(draw.random), **overrides)


@pytest.mark.parametrize("name", PROCESSORS)
def test_the_defaults_left_out_and_as_transformers_saves_them(client, tmp_path, name):
    files = random_files(np.random.default_rng(1), 2, 500)
    # LLaVA-NeXT's own defaults cut its canvases into unlike tiles.
    settings = {"size": 336, "crop_size": 336} if name == "LlavaNext" else {}
    write_config(tmp_path, name, settings)
    assert_as_transformers(client, tmp_path, files)
    transformers.AutoImageProcessor.from_pretrained(tmp_path).save_pretrained(tmp_path)
    assert_as_transformers(client, tmp_path, files)


@pytest.mark.parametrize("name", PROCESSORS)
def test_a_loaded_processor_and_its_size_give_the_same_steps(tmp_path, name):
    write_config(tmp_path, name, {"size": 336, "crop_size": 336} if name == "LlavaNext" else {})
    processor = transformers.AutoImageProcessor.from_pretrained(tmp_path, backend="pil")
    expected = steps_of(pixmill.from_pretrained(tmp_path))
    assert steps_of(pixmill.from_pretrained(processor)) == expected
    assert steps_of(pixmill.from_pretrained(tmp_path, size=processor.size)) == expected


def test_each_model_type_gets_transformers_choice():
    names = transformers.models.auto.image_processing_auto.IMAGE_PROCESSOR_MAPPING_NAMES
    for name, processor in PROCESSORS.items():
        for model_type in processor.model_types.split():
            assert names[model_type]["pil"] == f"{name}ImageProcessorPil", model_type


@pytest.mark.filterwarnings("ignore:Palette images")
@pytest.mark.parametrize("convert", [{}, {"do_convert_rgb": True}, {"do_convert_rgb": None}])
@pytest.mark.parametrize("name", PROCESSORS)
def test_unusual_files(client, tmp_path, name, convert):
    small = {
        "Sam": {"size": {"longest_edge": 33}, "pad_size": 33},
        "Siglip": {"size": [33, 31]},
        "Qwen2VL": {},
        "LlavaNext": {"size": 16, "crop_size": 16, "image_grid_pinpoints": [[32, 48]]},
    }
    write_config(tmp_path, name, small.get(name, {"size": 33, "crop_size": 31}) | convert)
    transparent = [file for file, _ in files_with_a_transparent_color().values()]
    assert_as_transformers(client, tmp_path, [*unusual_files().values(), *transparent])


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_timms_configurations(client, seed):
    draw = Draw(seed)
    side = draw.side()
    stored = {
        "input_size": [3, side, draw.one(side, draw.side())],
        "test_input_size": [3, 40, 40],
        "interpolation": draw.one("bicubic", "bilinear", "nearest", "lanczos", "box", "hamming"),
        "crop_pct": draw.one(0.875, 0.95, 1.0, 1.15),
        "test_crop_pct": draw.one(None, 1.0),
        "crop_mode": draw.one("center", "squash", "border"),
        "mean": draw.random.uniform(0, 1, 3).tolist(),
        "std": draw.random.uniform(0.2, 1, 3).tolist(),
    }
    test = {"use_test_size": not draw.often()}
    data = timm.data.resolve_data_config(pretrained_cfg=stored, **test)
    files = random_files(draw.random)
    expected = np.stack([timm.data.create_transform(**data)(opened(file)) for file in files])
    work = pixmill.from_pretrained({"architecture": "any", "pretrained_cfg": stored}, **test)
    assert_allclose(client.batch(work, files)["pixel_values"], expected, rtol=0, atol=1e-5)
