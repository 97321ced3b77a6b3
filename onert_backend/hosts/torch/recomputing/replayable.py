"""The operators that are known to be safe to replay. What any other makes is kept.

An operator belongs here only if all of these hold:

1. Its results' bits follow from its arguments, the state in `global_state` and its generator. No
   threads race in it, as they do in `scatter_add` or, on a GPU, in `cumsum`.
2. It sets every byte of its results, but for one that is listed in `workspaces`.
3. It has no effect but those that `rules` knows of.
"""

from typing import Any

import torch

# A name stands for all its overloads, and for its in-place form.
_NAMES_BY_FAMILY = {
    "elementwise, though PyTorch does not tag it so in every version": """
        _prelu_kernel complex floor_divide glu hardswish hardtanh leaky_relu log_sigmoid_forward
        masked_fill polar rsub
    """,
    "products": """
        _trilinear addbmm addmm addmv addr baddbmm bmm convolution dot linalg_cross mm mv vdot
    """,
    "attention": """
        _log_softmax _safe_softmax _scaled_dot_product_flash_attention_for_cpu _softmax
    """,
    "recurrent layers": "mkldnn_rnn_layer",
    "normalization": """
        _fused_rms_norm _weight_norm_interface native_batch_norm native_group_norm
        native_layer_norm renorm
    """,
    "pooling": """
        _adaptive_avg_pool2d _adaptive_avg_pool3d adaptive_max_pool2d adaptive_max_pool3d avg_pool2d
        avg_pool3d fractional_max_pool2d fractional_max_pool3d max_pool2d_with_indices
        max_pool3d_with_indices
    """,
    "resampling": """
        _upsample_bicubic2d_aa _upsample_bilinear2d_aa _upsample_nearest_exact1d
        _upsample_nearest_exact2d _upsample_nearest_exact3d grid_sampler_2d grid_sampler_3d
        upsample_bicubic2d upsample_bilinear2d upsample_linear1d upsample_nearest1d
        upsample_nearest2d upsample_nearest3d upsample_trilinear3d
    """,
    "reductions": """
        _cdist_forward _euclidean_dist _pdist_forward all amax amin aminmax any argmax argmin dist
        linalg_vector_norm logsumexp max mean min nansum norm prod sort std std_mean sum topk trace
        var var_mean
    """,
    "losses": """
        binary_cross_entropy binary_cross_entropy_with_logits huber_loss mse_loss multi_margin_loss
        multilabel_margin_loss_forward nll_loss2d_forward nll_loss_forward smooth_l1_loss
        soft_margin_loss
    """,
    "Fourier transforms": "_fft_c2c _fft_c2r _fft_r2c",
    "copies": """
        _to_copy cat channel_shuffle col2im constant_pad_nd copy diag_embed flip im2col
        pixel_shuffle pixel_unshuffle reflection_pad1d reflection_pad2d reflection_pad3d repeat
        replication_pad1d replication_pad2d replication_pad3d roll rot90 select_scatter
        slice_scatter stack tril triu
    """,
    "lookups": """
        bucketize embedding gather index index_fill index_select masked_scatter masked_select
        nonzero repeat_interleave searchsorted take
    """,
    "constants": """
        arange eye fill full full_like linspace new_full new_ones new_zeros ones ones_like
        scalar_tensor zero zeros zeros_like
    """,
    "random numbers": """
        bernoulli exponential native_dropout normal rand rand_like randint randint_like randn
        randn_like randperm uniform
    """,
    "derivatives, which a gradient penalty differentiates again": """
        _log_softmax_backward_data _softmax_backward_data elu_backward hardtanh_backward
        leaky_relu_backward softplus_backward
    """,
}
NAMES = frozenset(name for names in _NAMES_BY_FAMILY.values() for name in names.split())


def is_listed(function: Any) -> bool:
    """Whether an operator is PyTorch's own, and is elementwise or named above."""
    name = function.overloadpacket.__name__.removesuffix("_")
    is_elementwise = torch.Tag.pointwise in function.tags
    return function.namespace == "aten" and (is_elementwise or name in NAMES)
