"""A reference host: it runs and trains a float TFLite model inside the arena planned for it.

If a lifetime were wrong, its results would differ from those of a plan that reuses nothing.
NumPy's temporaries are scratch outside the plan, and none of them outlasts its step.
"""

from examples.numpy_host.host import Host, Result

__all__ = ["Host", "Result"]
