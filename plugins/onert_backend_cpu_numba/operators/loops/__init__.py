"""The compiled loops of the kernels in the folder above, which have checked every size."""
