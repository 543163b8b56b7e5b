"""Networks from ONNX files, against ONNX Runtime. test_onnx_nodes.py has each operator."""

import asyncio
import gc
import io
import pickle
import re
import runpy
import shutil
import sys
import time
from pathlib import Path

import numpy as np
import onnx_models
import pixmill
import pytest
import references
from conftest import ROOT
from numpy.testing import assert_allclose, assert_array_equal
from onnx_models import Builder, assert_close, check, expected, onnx, pixels
from PIL import Image
from pixmill import Input


def kernels(result):
    """Whichever form a convolution's product takes."""
    return [re.sub(r"^(conv|hopper)_(?!weights).*", "conv", name) for name in result.stats.kernels]


def test_a_classifier_of_any_batch_and_size_takes_one_launch_a_layer(client):
    result = check(client, onnx_models.classifier(), (1, 3, 32, 32), (3, 3, 21, 38))
    assert kernels(result) == ["conv", "fold_windows", "conv", "reduce", "conv"]


def test_an_upscaler_in_float16(client):
    result = check(client, onnx_models.upscaler(), *[(1, 3, 9, 14)] * 2, dtype="float16")
    assert kernels(result).count("conv") == 3
    assert (
        len(result.stats.kernels) == 6
    )  # With the input's conversion, the shuffle and the resize.


def test_a_u_net_follows_odd_sizes_whole_and_in_tiles(client):
    model, shapes = onnx_models.u_net(), [(1, 3, 24, 40), (2, 3, 25, 39)]
    whole, tiled = check(client, model, *shapes), check(client, model, *shapes, tile=12)
    assert kernels(tiled).count("conv") == 3 * 4 * kernels(whole).count("conv")
    net = pixmill.from_onnx(model)
    assert (net.inputs, *net.outputs.values()) == ({"x": (-1, 3, -1, -1)}, (-1, 4, -1, -1))


def test_a_pipeline_enlarges_a_jpeg_within_the_memory_limit(tmp_path):
    model = onnx_models.upscaler()
    large = pixmill.from_onnx(model, "float16")(Input().normalize(scale=1 / 255), layout="hwc")
    work = {"pixels": (large * 255).convert("uint8")}
    pixmill.save_pipeline(work | {"file": work["pixels"].encode("jpeg")}, tmp_path / "up.json")
    photo = io.BytesIO()
    Image.fromarray((pixels(30, 40, 3) * 255).astype(np.uint8)).resize((400, 300)).save(
        photo, "JPEG"
    )
    # The two largest tensors of the whole image take 7.3 MiB.
    with pixmill.local(f"--pipelines={tmp_path}", "--max-device-bytes=7MiB") as client:
        result = client.execute("up", photo.getvalue())
    x = np.asarray(Image.open(photo), np.float32).transpose(2, 0, 1)[None] / 255
    wanted = (expected(model, x)[0].transpose(1, 2, 0) * 255).clip(0, 255)
    assert_allclose(result["pixels"], wanted, atol=1.5)
    assert Image.open(io.BytesIO(result["file"].tobytes())).size == (800, 600)


def held_handles(daemon, wanted):
    """Releases take a moment."""
    deadline = time.monotonic() + 10
    while daemon.metric("pixmill_handles") != wanted and time.monotonic() < deadline:
        time.sleep(0.02)
    return daemon.metric("pixmill_handles")


def test_weights_are_held_once_and_come_back_if_the_daemon_loses_them(client, daemon):
    net, x = pixmill.from_onnx(onnx_models.classifier()), pixels(1, 3, 32, 32)
    before = held_handles(daemon, 0)
    first, again = client.execute(net(Input()), x), client.execute(net(x))
    packs = [any(name.endswith("_weights") for name in x.stats.kernels) for x in (first, again)]
    assert packs == [True, False]
    assert held_handles(daemon, before + 6) == before + 6

    for call in (
        lambda graph: client.run(graph, x),
        lambda graph: client.batch(graph, [x, x]).array[1],
        lambda graph: next(client.map(graph, [x])).array,
        lambda graph: list(pixmill.Loader(graph, [x], device="cpu", client=client))[0].array[0],
    ):
        with pixmill.Client(daemon.address) as other:
            other.release(*client._session._holdings.weights.values())
        assert_array_equal(call(net(Input())), first.array)
    del net
    gc.collect()
    assert held_handles(daemon, before) == before


def test_a_pickled_network_runs_on_an_async_client(daemon):
    model, x = onnx_models.classifier(), pixels(1, 3, 32, 32)
    net = pickle.loads(pickle.dumps(pixmill.from_onnx(model)))

    async def run():
        async with pixmill.AsyncClient(daemon.address) as client:
            return await asyncio.gather(*(client.run(net({"x": Input()}), x) for _ in range(3)))

    for scores in asyncio.run(run()):
        assert_close(scores, expected(model, x))


def test_weights_in_an_external_file(client, tmp_path):
    path = tmp_path / "net.onnx"
    onnx.save(onnx_models.classifier(), path, save_as_external_data=True, location="net.data")
    check(client, path, (1, 3, 32, 32))
    with pytest.raises(ValueError, match="external file"):
        pixmill.from_onnx(onnx.load(path, load_external_data=False))
    (tmp_path / "net.data").unlink()
    with pytest.raises(ValueError, match="net.data"):
        pixmill.from_onnx(path)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda b: b.Softsign(b.Erf("x")), r"'erf0' \(Erf\).* not supported.* Softsign"),
        (lambda b: b.Relu("x", alpha=1.0), r"'relu0' \(Relu\): the attribute alpha"),
        (lambda b: b.Sqrt("x"), r"'sqrt0'.* only for constants"),
        (lambda b: b.Relu("y"), r"'relu0'.* 'y'"),
        (lambda b: b.conv("x", 4, 8), r"'conv0'.* \[8, 4, 3, 3\]"),
        (lambda b: b.Conv("x", b.normal(8, 3, 3)), r"'conv0'.* four"),
        (lambda b: b.conv("x", 3, 8, stride=0), r"'conv0'.* strides"),
        (lambda b: b.Mul(b.conv("x", 3, 8), 1e9), r"'conv0'.* too large for float16"),
        (lambda b: b.MaxPool("x", kernel_shape=[2, 2], outputs=2)[1], r"'maxpool0'.* output"),
        (lambda b: b.Resize("x", "", [1.0, 2, 2, 2]), r"'resize0'.* height and the width"),
        (lambda b: b.Resize("x", "", "x"), r"'resize0'.* pixels"),
        (lambda b: b.Pad("x", [1] * 8, mode="other"), r"'pad0'.* mode 'other'"),
        (lambda b: b.Cast("x", to=onnx.TensorProto.INT32), r"'cast0'.* int32"),
        (lambda b: b.Concat("x", "x", axis=7), r"'concat0'.* 7 is not an axis"),
        (lambda b: b.Reshape("x", [-1, 0, 0, 0, 0]), r"'reshape0'.* not valid"),
        (lambda b: b.Add("x", b.ConstantOfShape([1 << 40])), r"'constantofshape0'.* too large"),
        (lambda b: b.Shape("x"), "'shape0_0' is not computed"),
    ],
)
def test_an_error_names_the_node(build, message):
    b = Builder()
    with pytest.raises(ValueError, match=message):
        pixmill.from_onnx(b.model(build(b)), "float16")


def test_other_mistakes(client, tmp_path):
    model = onnx_models.classifier()
    net = pixmill.from_onnx(model)
    (tmp_path / "cut.onnx").write_bytes(model.SerializeToString()[:999])
    b = Builder()
    normalized = pixmill.from_onnx(b.model(b.InstanceNormalization("x", [1.0] * 3, [0.0] * 3)))
    for message, call in {
        "cut.onnx cannot be read": lambda: pixmill.from_onnx(tmp_path / "cut.onnx"),
        "dtype": lambda: pixmill.from_onnx(model, "int8"),
        "precision": lambda: pixmill.from_onnx(model, precision="tf32"),
        r"inputs are \['x'\]": lambda: net(Input(), Input("other")),
        "one image": lambda: net(Input(), tile=64),
        "instancenormalization0.*overlap=": lambda: normalized(Input(), tile=64),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(pixmill.BadRequest, match=r"must be \[-1,3,-1,-1\].* not \[1,8,8,3\]"):
        client.run(net(Input()), pixels(1, 8, 8, 3))


@pytest.fixture
def folder(image, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(image).resize((80, 60)).save("photo.jpg")
    onnx.save(onnx_models.classifier(), "resnet18.onnx")
    onnx.save(onnx_models.upscaler(), "upscale.onnx")
    return int(expected("resnet18.onnx", np.float32([references.imagenet("photo.jpg")])).argmax())


def test_label_photos(folder, monkeypatch, capsys):
    Path("photos").mkdir()
    shutil.copy("photo.jpg", "photos/a.jpg")
    Path("photos/notes.txt").write_text("not a photo")
    Path("labels.txt").write_text("\n".join(f"class {index}" for index in range(12)))
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.setattr(sys, "argv", ["", "photos", "resnet18.onnx", "labels.txt"])
    runpy.run_path(str(ROOT / "examples/label_photos.py"), run_name="__main__")
    printed = capsys.readouterr()
    assert re.fullmatch(rf"a.jpg: class {folder} \(\d+%\)\n", printed.out)
    assert "notes.txt" in printed.err


def test_the_docs(folder):
    variables = {}
    page = (ROOT / "docs/networks.md").read_text()
    for sample in re.findall(r"^```python\n(.*?)^```", page, re.S | re.M):
        exec(sample, variables)
    variables["client"].close()
    assert variables["labels"].tolist() == [folder] * 2
    assert Image.open("large.jpg").size == (160, 120)
    assert {path.stem for path in Path("pipelines").glob("*.json")} == {"label", "upscale"}
