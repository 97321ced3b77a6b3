"""Building headers against mock_runtime.hpp, as the runtime's own headers are not at hand."""

import subprocess
from pathlib import Path

import onert_backend as ob
from tests.plugins.tflm.vision_networks import Network

MOCK = Path(__file__).with_suffix(".hpp")
INCLUDED = """
kernels/conv kernels/kernel_util memory_helpers micro_interpreter micro_log
micro_mutable_op_resolver micro_resource_variable
"""
STRICT = "-std=c++11 -Wall -Wextra -Wshadow -pedantic -Werror"


def one_convolution():
    net = Network(0, "int8")
    return net.finish(net.window("CONV_2D", net.start((1, 4, 4, 3)), (3, 3), depth=5))


class Project:
    """A folder of firmware, with the mock on its include path."""

    def __init__(self, folder):
        self.folder = folder
        for name in INCLUDED.split():
            self.write(f"tensorflow/lite/micro/{name}.h", f'#include "{MOCK}"\n')
        self.write("new", "")
        self.write("sdkconfig.h", "")

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def add_model(self, model, name="net", **options):
        source = self.folder / f"{name}.tflite"
        source.write_bytes(model)
        return ob.optimize(source, self.folder / f"{name}.h", **options)

    def errors(self, flags, *sources):
        """Build the sources, and return what the tools said if they failed."""
        paths = [self.write(f"unit{number}.cc", text) for number, text in enumerate(sources)]
        command = ["g++", *STRICT.split(), "-I.", *paths, *flags.split()]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        return done.stderr if done.returncode else ""

    def archive(self, member):
        subprocess.run(["ar", "rcs", "library.a", member], cwd=self.folder, check=True)

    def output(self, flags, *sources):
        assert self.errors(f"{flags} -o program", *sources) == ""
        done = subprocess.run([self.folder / "program"], capture_output=True, text=True, check=True)
        return done.stdout
