"""TFLite Micro, which takes a plan from the model's own metadata."""

from onert_backend.hosts.tflm.optimization import Optimization, optimize

__all__ = ["Optimization", "optimize"]
