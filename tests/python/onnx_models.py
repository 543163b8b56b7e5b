"""Small ONNX models with random weights, and ONNX Runtime's answers for them."""

import numpy as np
import pixmill
import pytest

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

ANY_IMAGES = ["N", 3, "H", "W"]
TOLERANCES = {"float32": 2e-5, "float16": 1e-2}


class Builder:
    """`b.Relu(x)` adds a node and gives its output's name. Lists and arrays become constants."""

    def __init__(self, shape=ANY_IMAGES, opset=19):
        self.shape, self.opset, self.nodes, self.constants = shape, opset, [], []
        self.random = np.random.default_rng(3)

    def __getattr__(self, op):
        def add(*inputs, outputs=1, **attributes):
            name = f"{op.lower()}{len(self.nodes)}"
            made = [f"{name}_{index}" for index in range(outputs)]
            node = onnx.helper.make_node(op, list(map(self.name, inputs)), made, name, **attributes)
            self.nodes.append(node)
            return made[0] if outputs == 1 else made

        return add

    def name(self, value):
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype == float else array
        self.constants.append(onnx.numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def normal(self, *shape):
        return self.random.normal(size=shape) / np.sqrt(np.prod(shape[1:]))

    def conv(self, x, inputs, outputs, size=3, stride=1, **attributes):
        weights = self.normal(outputs, inputs // attributes.get("group", 1), size, size)
        padding = {} if "auto_pad" in attributes else {"pads": [size // 2] * 4}
        attributes = padding | {"strides": [stride] * 2} | attributes
        return self.Conv(x, weights, self.normal(outputs) / 4, **attributes)

    def batch_norm(self, x, channels):
        numbers = [self.normal(channels) for _ in range(3)]
        return self.BatchNormalization(x, *numbers, self.random.uniform(0.5, 2, channels))

    def size(self, x, axis):
        """As a list of one."""
        return self.Gather(self.Shape(x), [axis])

    def model(self, *outputs):
        helper, real = onnx.helper, onnx.TensorProto.FLOAT
        inputs = [helper.make_tensor_value_info("x", real, self.shape)]
        made = [helper.make_tensor_value_info(name, real, None) for name in outputs]
        graph = helper.make_graph(self.nodes, "test", inputs, made, self.constants)
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def classifier():
    b = Builder()
    x = b.Relu(b.batch_norm(b.conv("x", 3, 16, 5, stride=2), 16))
    x = b.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    x = b.Relu(b.Add(b.batch_norm(b.conv(x, 16, 16, 1), 16), x))
    flat = b.Reshape(b.GlobalAveragePool(x), b.Concat(b.size(x, 0), [-1], axis=0))
    return b.model(b.Gemm(flat, b.normal(12, 16), b.normal(12), transB=1))


def upscaler():
    b = Builder()
    x = b.PRelu(b.conv("x", 3, 16, 5), b.normal(16).reshape(16, 1, 1))
    x = b.PRelu(b.conv(x, 16, 16, 5), b.normal(16).reshape(16, 1, 1))
    x = b.DepthToSpace(b.conv(x, 16, 12, 1), blocksize=2, mode="CRD")
    nearest = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return b.model(b.Add(x, b.Resize("x", "", [1.0, 1, 2, 2], **nearest)))


def u_net():
    """It pads what comes up to the size of what went down, as many do."""
    b = Builder()
    skip = b.Relu(b.conv("x", 3, 16, 5))
    x = b.Relu(b.conv(b.MaxPool(skip, kernel_shape=[2, 2], strides=[2, 2]), 16, 16, 1))
    x = b.ConvTranspose(x, b.normal(16, 4, 4, 4), b.normal(4), strides=[2, 2], pads=[1] * 4)
    missing = b.Sub(b.Shape(skip, start=2), b.Shape(x, start=2))
    before = b.Div(missing, 2)
    x = b.Pad(x, b.Concat([0, 0], before, [0, 0], b.Sub(missing, before), axis=0))
    return b.model(b.conv(b.Concat(skip, x, axis=1), 20, 4, 1))


def expected(model, x):
    """The first output."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    return session.run(None, {session.get_inputs()[0].name: x})[0]


def pixels(*shape):
    return np.random.default_rng(4).uniform(0, 1, shape).astype(np.float32)


def assert_close(actual, wanted, dtype="float32"):
    assert (actual.shape, actual.dtype.name) == (wanted.shape, dtype)
    assert abs(actual - wanted).max() <= TOLERANCES[dtype] * abs(wanted).max()


def check(client, model, *shapes, dtype="float32", **options):
    """Gives the last result."""
    graph = pixmill.from_onnx(model, dtype)(pixmill.Input(), **options)
    for shape in shapes:
        result = client.execute(graph, pixels(*shape))
        assert_close(result.array, expected(model, pixels(*shape)), dtype)
    return result
