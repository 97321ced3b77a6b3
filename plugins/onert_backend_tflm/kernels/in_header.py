"""What changes in a kernel's memory when the model's header brings the tables and the copies.

The header wraps the stock convolutions, and has its own SLICE and CONCATENATION.
"""

from onert_backend import Operation
from onert_backend_tflm.kernels.kernel import Kernel, Node, Requests, plain

WRAPPED = ("CONV_2D", "DEPTHWISE_CONV_2D")
REPLACED = ("CONCATENATION", "SLICE")


def as_the_header_registers(kernel: Kernel, operation: Operation) -> Kernel:
    """Return the kernel that runs an operation with --tables-in-flash, given the stock one."""
    if operation.custom:
        return kernel
    if operation.type in REPLACED:
        return kernel._replace(data=plain(0), prepare=None, opens=())
    if operation.type not in WRAPPED:
        return kernel

    def prepare(node: Node) -> Requests:
        """The stock kernel still computes its tables, into buffers that it only borrows."""
        assert kernel.prepare is not None
        requests = kernel.prepare(node)
        return requests._replace(persistent=(), borrowed=requests.persistent)

    return kernel._replace(prepare=prepare)
