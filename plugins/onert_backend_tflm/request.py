"""What `optimize` is asked for."""

import math
from dataclasses import dataclass, replace
from numbers import Real
from typing import Self

from onert_backend import InvalidInputError
from onert_backend.targets import Request
from onert_backend_tflm.builds import Build

DEFAULT_EXTRA_WORK = 0.1


@dataclass(frozen=True, kw_only=True)
class MicroRequest(Request):
    """A request, for one build of the runtime.

    Attributes:
        is_portable: Whether the user named no target. The plan must then be safe with any kernels,
            and the build only lends its figures.
    """

    build: Build
    is_portable: bool
    tile: bool = False
    max_extra_work: float = DEFAULT_EXTRA_WORK

    def __post_init__(self) -> None:
        share = self.max_extra_work
        if isinstance(share, bool) or not (isinstance(share, Real) and 0 <= share < math.inf):
            raise InvalidInputError(
                f"max_extra_work is a share of 0 or more, as in 0.1 for 10%, not {share!r}."
            )
        if self.is_portable and (self.options.overlap or self.options.keep_inputs):
            raise InvalidInputError(
                "--overlap and --keep-inputs depend on the kernels that run the model. Give "
                "--target too, such as cortex-m4, or reference32 for a build with no tuned kernels."
            )
        if self.is_portable and self.build.tables_in_flash:
            raise InvalidInputError(
                "--tables-in-flash wraps the kernels of one build. Give --target too, such as "
                "cortex-m4."
            )

    @property
    def room(self) -> int | None:
        """The bytes that the arena may take, if there is a capacity."""
        capacity = self.limits.capacity
        return None if capacity is None else capacity - self.limits.reserve

    def with_tables_in_flash(self, in_flash: bool = True) -> Self:
        """Return the request for the same build, with the header's own kernels or without."""
        if in_flash == self.build.tables_in_flash:
            return self
        return replace(self, build=replace(self.build, tables_in_flash=in_flash))
