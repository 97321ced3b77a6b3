"""The outputs of onnxruntime's attention operators that its inference leaves open or gets wrong.

A rule takes the inferred outputs and returns a fact for each output that the operator can have.
"""

import math
from collections.abc import Callable

from onert_backend.formats.onnx.facts import (
    Dim,
    NodeCall,
    TensorFact,
    between,
    divided,
    joined,
    product,
)


def _attention(call: NodeCall, inferred: list[TensorFact]) -> list[TensorFact]:
    """The second output stacks the keys and the values. Inference sizes it only from a past."""
    if len(inferred) == 1 or inferred[1].is_bounded or not inferred[0].is_bounded:
        return inferred
    batch, length, width = inferred[0].dims
    heads = call.attribute("num_heads")
    if (past := call.optional(8 if call.node.op_type == "QAttention" else 4)) is not None:
        length = joined([past.dims[3], length])
    cache = Dim(2), batch, Dim(heads), length, divided(width, heads)
    return [inferred[0], TensorFact(inferred[0].element, cache)]


def _multi_head_attention(call: NodeCall, inferred: list[TensorFact]) -> list[TensorFact]:
    """After the result come the caches of keys and of values, and the scores."""
    query = call[0]
    keys, values = call.optional(1), call.optional(2)
    if keys is None or values is None:  # They are packed, and there is only a result.
        return inferred
    batch = query.dims[0]
    heads = call.attribute("num_heads")

    def cache(new: TensorFact, past: TensorFact | None) -> TensorFact:
        is_split_by_head = len(new.dims) == 4
        length = new.dims[-2]
        width = divided(new.dims[-1], 1 if is_split_by_head else heads)
        if past is not None:
            shares_buffer = call.optional(8) is not None
            length = past.dims[2] if shares_buffer else joined([past.dims[2], length])
        return TensorFact(query.element, (batch, Dim(heads), length, width))

    caches = cache(keys, call.optional(6)), cache(values, call.optional(7))
    scores = TensorFact(query.element, (batch, Dim(heads), query.dims[1], caches[0].dims[2]))
    result = TensorFact(query.element, (*query.dims[:2], product([Dim(heads), caches[1].dims[3]])))
    return [result, *caches, scores]


def _group_query_attention(call: NodeCall, inferred: list[TensorFact]) -> list[TensorFact]:
    """The caches come out as long as they went in, or as the whole sequence if that is longer."""
    if not inferred[0].is_bounded:
        return inferred
    batch, new, all_heads = inferred[0].dims
    heads = call.attribute("kv_num_heads")
    width = divided(all_heads, call.attribute("num_heads"))
    past = call.optional(3) or TensorFact(call[0].element, (batch, Dim(heads), Dim(0), width))
    held = past.shape[2]
    low, high = call[6].entries()[0]
    if not math.isfinite(high):
        low, high = 0, held + (new.size or 0)
    length = between(max(low, held if past.dims[2].exact else 0), max(high, held))
    cache = TensorFact(past.element, (*past.dims[:2], length, past.dims[3]))
    return [inferred[0], cache, cache, *inferred[3:]]


RULES: dict[str, Callable[[NodeCall, list[TensorFact]], list[TensorFact]]] = {
    "com.microsoft.Attention": _attention,
    "com.microsoft.GroupQueryAttention": _group_query_attention,
    "com.microsoft.MultiHeadAttention": _multi_head_attention,
    "com.microsoft.QAttention": _attention,
}
