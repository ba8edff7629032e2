"""Vetting an ONNX graph from a model file before ONNX Runtime sees it.

ONNX lets a tensor name a file on the disk, and a node call a function or loop. Only the fields and operators
of a plain convolutional network get past this check, and only at a cost near that of geoppd's own networks.
"""

import math

import onnx
from google.protobuf.message import DecodeError, Message

OPERATORS = {
    *["Add", "Constant", "Conv", "DequantizeLinear", "Mul", "QuantizeLinear", "Relu", "Sigmoid"],
    *["Concat", "Flatten", "Identity", "Reshape", "Resize", "Squeeze", "Transpose", "Unsqueeze"],
}
MAX_NODES = 1000
# For each pixel of a block. A trained model holds about 300 values and makes about 10,000 products.
_MOST_VALUES, _MOST_PRODUCTS = 1000, 100_000

_FIELDS = {
    "ModelProto": "ir_version producer_name producer_version graph opset_import",
    "GraphProto": "node name initializer input output value_info",
    "NodeProto": "input output name op_type attribute",
    "AttributeProto": "name f i s t ints type",
    "TensorProto": "dims data_type float_data int32_data name raw_data",
}


def check_graph(data: bytes, shapes: list[tuple[int, ...]]) -> None:
    """Raise `ValueError` unless the graph does only a little arithmetic, on its weights and inputs of these shapes."""
    try:
        model = onnx.load_from_string(data)
        # ONNX Runtime would take bytes that start like this for its other format.
        if data[4:8] == b"ORTM" or len(model.graph.input) != 1 or len(model.graph.node) > MAX_NODES:
            raise DecodeError
        if refused := {node.op_type for node in model.graph.node} - OPERATORS:
            raise ValueError(f"its network uses the operator {min(refused)[:40]!r}, which is not allowed")
        _check_fields(model)
        for shape in shapes:
            _check_cost(model, shape)
    except (DecodeError, onnx.shape_inference.InferenceError) as error:
        raise ValueError("its network is not a small one in the ONNX format") from error


def _check_fields(message: Message) -> None:
    for field, value in message.ListFields():
        if field.name not in _FIELDS[message.DESCRIPTOR.name].split():
            raise ValueError(f"its network holds more than layers and weights ({field.full_name})")
        if field.message_type is not None and field.message_type.name in _FIELDS:
            for inner in [value] if isinstance(value, Message) else value:
                _check_fields(inner)


def _check_cost(model: onnx.ModelProto, shape: tuple[int, ...]) -> None:
    """Work out the size of every tensor, believing nothing that the file says of them."""
    graph, described = model.graph, onnx.helper.make_tensor_value_info
    graph.input[0].CopyFrom(described(graph.input[0].name, onnx.TensorProto.FLOAT, shape))
    graph.ClearField("value_info")
    graph.ClearField("output")
    sizes = {tensor.name: list(tensor.dims) for tensor in graph.initializer}
    for value in onnx.shape_inference.infer_shapes(model, strict_mode=True, data_prop=True).graph.value_info:
        if value.type.tensor_type.HasField("shape"):
            sizes[value.name] = [side.dim_value or math.inf for side in value.type.tensor_type.shape.dim]
    values = products = 0
    for node in graph.node:
        made = math.prod(sizes.get(node.output[0], [math.inf]))
        values += made
        products += (
            made * math.prod(sizes.get(node.input[1], [1, math.inf])[1:]) if node.op_type == "Conv" else 0
        )
    if max(values / _MOST_VALUES, products / _MOST_PRODUCTS) > shape[2] * shape[3]:
        raise ValueError("its network would take far more memory or time than one that geoppd makes")
