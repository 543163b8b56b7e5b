"""The daemon's named pipelines."""

import json

import numpy as np
import pixmill
import pytest
import references
from harness import Daemon
from numpy.testing import assert_allclose, assert_array_equal


def test_a_pipeline_runs_alone_mapped_kept_and_into_shared_memory(client, png):
    out = client.shared((3, 224, 224), np.float32)
    client.run("imagenet", png, out=out)
    for tensor in (
        client.run("imagenet", png),
        client.execute("imagenet", {"image": png.read_bytes()})["tensor"],
        next(client.map("imagenet", [png])).array,
        client.download(client.keep("imagenet", png)),
        out,
    ):
        assert_allclose(tensor, references.imagenet(png), atol=1e-5)


def test_another_step_and_the_placement_can_be_asked_for(client, png):
    result = client.execute("letterbox", png, outputs=["pixels"])
    assert result["pixels"].shape == (640, 640, 3)
    assert_allclose(result.placement().to_input([0, 102, 640, 538]), [0, 0, 44, 30])


def test_every_call_can_pick_outputs(client, png):
    both = client.execute("letterbox", png, outputs=["pixels", "tensor"])
    out = client.shared((1, 640, 640, 3))
    (item,) = client.map("letterbox", [png], outputs=["pixels", "tensor"], out=out)
    assert_array_equal(item.result["tensor"], both["tensor"])
    for pixels in (
        item.array,
        out[0],
        client.run("letterbox", png, outputs=["pixels"]),
        client.download(client.keep("letterbox", png, outputs=["pixels"])),
    ):
        assert_array_equal(pixels, both["pixels"])


def test_several_inputs_go_by_name(client, png):
    matrices = np.stack([np.eye(2, 3), pixmill.rotation(10, (0, 0))])  # NumPy's default, float64.
    faces = client.run("face-align", {"image": png, "matrices": matrices})
    assert faces.shape == (2, 3, 112, 112)
    with pytest.raises(pixmill.BadRequest, match="'image', 'matrices'"):
        client.run("face-align", png)


def test_matrices_may_be_lists_or_of_numpys_default_types(client, png):
    shift = np.array([[1, 0, 3], [0, 1, 2]])
    expected = client.run("face-align", {"image": png, "matrices": np.float32([shift])})
    for matrices in ([shift * 1.0], (shift,), shift[None], [shift.tolist()]):
        faces = client.run("face-align", {"image": png, "matrices": matrices})
        assert_array_equal(faces, expected)


def test_numbers_take_the_declared_type_only_if_they_keep_their_value(tmp_path):
    for dtype in ("UINT8", "FLOAT64"):
        inputs, steps = (
            [{"name": "x", "dtype": dtype, "shape": [-1]}],
            [{"reshape": {"shape": [-1]}}],
        )
        pipeline = {"format_version": 1, "inputs": inputs, "steps": steps}
        (tmp_path / f"{dtype}.json").write_text(json.dumps(pipeline))
    with Daemon(pipelines=tmp_path) as daemon, pixmill.Client(daemon.address) as client:
        assert client.run("FLOAT64", [0.1]).tolist() == [0.1]
        assert client.run("UINT8", {"any name": [0, 255]}).tolist() == [0, 255]
        for wrong in ([256], [-1], [0.5], np.int16([1])):
            with pytest.raises(pixmill.BadRequest, match="(?i)uint8"):
                client.run("UINT8", wrong)


def test_describe_gives_inputs_and_outputs(client):
    info = client.describe().pipelines["imagenet"]
    assert info.inputs["image"].image_file
    assert info.outputs == {"tensor": pixmill.TensorInfo(np.dtype("float32"), (3, 224, 224), False)}
