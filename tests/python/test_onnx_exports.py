"""What PyTorch's two exporters write, and a trained classifier. `test-full` runs this."""

import os
import runpy
import sys
from pathlib import Path

import numpy as np
import pixmill
import pytest
from conftest import ROOT
from numpy.testing import assert_allclose
from onnx_models import assert_close, pixels
from PIL import Image

timm = pytest.importorskip("timm")
torch = pytest.importorskip("torch")
nn, functional = torch.nn, torch.nn.functional

pytestmark = pytest.mark.filterwarnings("ignore")
PHOTOS = Path(os.environ.get("PIXMILL_DATA", ROOT.parent / "shared/data"), "photos")
RESNET = "timm/resnet18.a1_in1k"


class Restorer(nn.Module):
    """Many of the ways in which such networks change sizes."""

    def __init__(self):
        super().__init__()
        self.down = nn.Sequential(
            nn.PixelUnshuffle(2), nn.Conv2d(12, 16, 3, padding=1), nn.PReLU(16)
        )
        self.inner = nn.Sequential(
            nn.ReflectionPad2d(1),
            nn.Conv2d(16, 16, 3, 2),
            nn.InstanceNorm2d(16, affine=True),
            nn.SiLU(),
        )
        self.up = nn.Sequential(
            nn.ConvTranspose2d(32, 12, 4, 2, 1), nn.LeakyReLU(0.2), nn.PixelShuffle(2)
        )

    def forward(self, x):
        height, width = x.shape[2:]
        skip = self.down(functional.pad(x, (0, width % 2, 0, height % 2), mode="replicate"))
        inner = functional.interpolate(self.inner(skip), size=skip.shape[2:], mode="bilinear")
        large = self.up(torch.cat([skip, inner], 1))[..., : 2 * height, : 2 * width]
        return torch.tanh(large) + functional.interpolate(x, scale_factor=2, mode="bicubic")


def export(model, path, dynamo, side=64):
    axes = {0: "batch", 2: "height", 3: "width"}
    if dynamo:
        free = {"dynamic_shapes": [dict.fromkeys(axes, torch.export.Dim.DYNAMIC)]}
    else:
        free = {"dynamic_axes": {"x": axes}}
    example = torch.rand(2, 3, side, side + 32)
    torch.onnx.export(model.eval(), (example,), path, input_names=["x"], dynamo=dynamo, **free)
    return path


def answer(model, x):
    with torch.no_grad():
        return model(torch.from_numpy(x)).numpy()


@pytest.mark.parametrize(
    ("name", "dynamo"),
    [
        ("restorer", False),
        ("restorer", True),
        ("mobilenetv2_035", False),
        ("mobilenetv2_035", True),
        ("tf_efficientnet_lite0", False),  # The newer exporter takes minutes for its padding.
    ],
)
def test_exports_of_any_size(client, tmp_path, name, dynamo):
    torch.manual_seed(0)
    model = Restorer() if name == "restorer" else timm.create_model(name)
    net = pixmill.from_onnx(export(model, tmp_path / "net.onnx", dynamo))
    for x in (pixels(1, 3, 64, 64), pixels(3, 3, 75, 90)):
        assert_close(client.run(net(x)), answer(model, x))


@pytest.mark.skipif(not PHOTOS.is_dir(), reason="PIXMILL_DATA names no folder of photographs")
def test_resnet_18_labels_photographs(client, tmp_path, monkeypatch, capsys):
    model = timm.create_model(f"hf-hub:{RESNET}", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    paths = sorted(PHOTOS.glob("*_640.jpg"))
    wanted = answer(model, np.stack([transform(Image.open(x).convert("RGB")) for x in paths]))
    path = export(model, tmp_path / "exported.onnx", dynamo=True)
    x = pixmill.from_pretrained(RESNET)["pixel_values"][None]
    for dtype, tolerance in (("float32", 1e-3), ("float16", 0.05)):
        scores = client.batch(pixmill.from_onnx(path, dtype)(x)[0], paths).array
        assert_allclose(scores, wanted, atol=tolerance)

    pixmill.save_pipeline(pixmill.from_onnx(path)(x).argmax(), tmp_path / "label.json")
    with pixmill.local(f"--pipelines={tmp_path}") as served:
        assert served.batch("label", paths).array.tolist() == wanted.argmax(1).tolist()

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["", str(PHOTOS)])
    runpy.run_path(str(ROOT / "examples/label_photos.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert "hamburger-1238246_640.jpg: cheeseburger" in printed
    assert "peacock-90051_640.jpg: peacock" in printed
