"""Folding a PAD into the convolutions that read it, where SAME pads just as it does."""

from dataclasses import replace

from onert_backend import Graph
from onert_backend_tflm.tiling.layers import ROWS, Layer, Margins, layers_of
from onert_backend_tflm.tiling.stages import readers_of


def folded(graph: Graph) -> Graph:
    """Return the graph without the PADs that can be folded. Its operands keep their positions."""
    main, *bodies = graph.subgraphs
    layers = layers_of(graph)
    readers = readers_of(graph)
    operations = dict(enumerate(main.operations))
    for pad in layers:
        if pad is None or pad.margins is None or pad.output in main.outputs:
            continue
        source = graph.operands[pad.images[0]]
        padded = graph.operands[pad.output]
        positions = readers.get(pad.output, [])
        convolutions = [layers[position] for position in positions]
        if source.quantization != padded.quantization or not all(
            layer and layer.images == (pad.output,) and _pads_alike(layer, pad.margins)
            for layer in convolutions
        ):
            continue
        if source.shape[ROWS] == 1 and any(c and c.fails_on_one_row for c in convolutions):
            continue
        del operations[pad.position]
        for position in positions:
            old = operations[position]
            inputs = pad.images + old.inputs[1:]
            options = {**old.options, "padding": "SAME"}
            operations[position] = replace(old, inputs=inputs, options=options)
    return replace(graph, subgraphs=(replace(main, operations=tuple(operations.values())), *bodies))


def _pads_alike(layer: Layer, margins: Margins) -> bool:
    """Return whether SAME on the bare image puts every window where the PAD has it."""
    if layer.window is None or not layer.can_be_padded or margins.front or margins.back:
        return False
    for axis, before, after in (
        (layer.window.rows, margins.top, margins.bottom),
        (layer.window.columns, margins.left, margins.right),
    ):
        bare = axis._replace(size=axis.size - before - after, same_padding=True)
        if (bare.out_size, bare.padding) != (axis.out_size, axis.padding + before):
            return False
    return True
