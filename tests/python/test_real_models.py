"""Models from the hub answer the same for pixmill's tensors. `test-full` runs this."""

import numpy as np
import pixmill
import pytest
from numpy.testing import assert_allclose
from sample_files import opened, picture, saved

transformers = pytest.importorskip("transformers")
timm = pytest.importorskip("timm")
torch = pytest.importorskip("torch")


@pytest.fixture(scope="module")
def files():
    """Their centre crops start at half a pixel, which each library rounds in its own way."""
    random = np.random.default_rng(5)
    return [saved(picture(random, *size), "JPEG") for size in [(518, 384), (500, 333)]]


def answer(model, **inputs):
    with torch.no_grad():
        return model.eval()(**{name: torch.as_tensor(x) for name, x in inputs.items()})


def test_resnet_18(client, files):
    name = "timm/resnet18.a1_in1k"
    model = timm.create_model(f"hf-hub:{name}", pretrained=True)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    expected = answer(model, x=torch.stack([transform(opened(file)) for file in files]))
    for work in (pixmill.from_pretrained(name), pixmill.from_torchvision(transform)):
        assert_allclose(answer(model, x=client.batch(work, files).array), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("name", "loader", "results"),
    [
        ("facebook/dinov2-small", "AutoModel", ["last_hidden_state"]),
        ("facebook/detr-resnet-50", "AutoModelForObjectDetection", ["logits", "pred_boxes"]),
    ],
)
def test_transformers_models(client, files, name, loader, results):
    processor = transformers.AutoImageProcessor.from_pretrained(name, backend="pil")
    model = getattr(transformers, loader).from_pretrained(name)
    expected = answer(model, **processor(list(map(opened, files)), return_tensors="np"))
    actual = answer(model, **client.batch(pixmill.from_pretrained(name), files).arrays)
    for result in results:
        assert_allclose(actual[result], expected[result], atol=2e-3)


@pytest.mark.parametrize("name", ["microsoft/resnet-50", "google/vit-base-patch16-224"])
def test_older_files_on_the_hub(client, files, name):
    processor = transformers.AutoImageProcessor.from_pretrained(name, backend="pil")
    expected = processor(list(map(opened, files)), return_tensors="np")["pixel_values"]
    assert_allclose(client.batch(pixmill.from_pretrained(name), files).array, expected, atol=1e-5)
