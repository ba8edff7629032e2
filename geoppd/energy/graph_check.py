"""Vetting an ONNX graph from a model file before ONNX Runtime sees it.

ONNX lets a tensor name a file on the disk, and a node call a function or loop. Only the fields and operators
of a plain convolutional network get past this check. The numbers are those of the fields in onnx.proto.
"""

from collections.abc import Iterator
from typing import Any

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

OPERATORS = {
    *b"Add Constant Conv DequantizeLinear Mul QuantizeLinear Relu Sigmoid".split(),
    *b"Concat Flatten Identity Reshape Resize Squeeze Transpose Unsqueeze".split(),
}
MAX_NODES = 1000

# For each kind of message, the fields that it may have, and the kind of those that need a look inside.
_FIELDS: dict[str, dict[int, str | None]] = {
    "model": {1: None, 2: None, 3: None, 7: "graph", 8: None},
    "graph": {1: "node", 2: None, 5: "tensor", 11: None, 12: None, 13: None},
    "node": {1: None, 2: None, 3: None, 4: "operator", 5: "attribute"},
    "attribute": {1: None, 2: None, 3: None, 4: None, 5: "tensor", 8: None, 20: None},
    "tensor": {1: None, 2: None, 4: None, 5: None, 8: None, 9: None},
}


def check_graph(onnx: bytes) -> None:
    """Raise `ValueError` unless the graph does nothing but arithmetic on its own weights."""
    # ONNX Runtime would take these bytes for its other format.
    if onnx[4:8] == b"ORTM":
        raise ValueError("its network is not in the ONNX format")
    for count, operator in enumerate(_operators(onnx, "model"), 1):
        if operator not in OPERATORS:
            raise ValueError(f"its network uses the operator {operator[:40]!r}, which is not allowed")
        if count > MAX_NODES:
            raise ValueError(f"its network has more than {MAX_NODES} layers")


def _operators(data: Any, kind: str) -> Iterator[bytes]:
    if not isinstance(data, bytes):
        raise ValueError("its network is not in the ONNX format")
    if kind == "operator":
        yield data
        return
    try:
        message = Empty.FromString(data)
    except DecodeError as error:
        raise ValueError("its network is not in the ONNX format") from error
    for field in UnknownFieldSet(message):
        if field.field_number not in _FIELDS[kind]:
            raise ValueError(
                f"its network holds more than layers and weights (field {field.field_number} of a {kind})"
            )
        if inner := _FIELDS[kind][field.field_number]:
            yield from _operators(field.data, inner)
