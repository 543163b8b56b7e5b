"""The daemon's named pipelines."""

import numpy as np
import pixmill
import pytest
import references
from numpy.testing import assert_allclose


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


def test_several_inputs_go_by_name(client, png):
    matrices = np.stack([np.eye(2, 3), pixmill.rotation(10, (0, 0))])  # NumPy's default, float64.
    faces = client.run("face-align", {"image": png, "matrices": matrices})
    assert faces.shape == (2, 3, 112, 112)
    with pytest.raises(pixmill.BadRequest, match="'image', 'matrices'"):
        client.run("face-align", png)


def test_describe_gives_inputs_and_outputs(client):
    info = client.describe().pipelines["imagenet"]
    assert info.inputs["image"].image_file
    assert info.outputs == {"tensor": pixmill.TensorInfo(np.dtype("float32"), (3, 224, 224), False)}
