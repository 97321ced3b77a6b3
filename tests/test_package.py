"""What holds for the package as a whole: its names, its imports and its wheel."""

import os
import re
import subprocess
import sys
import zipfile

from hatchling.builders.wheel import WheelBuilder

import onert_backend as ob
from tests.support import ROOT, random_problem, run_python

SOURCE = (".py", ".html", ".js", ".cpp", ".hpp")
PUBLIC = """
Arena Backend BackendUnavailableError Budget Buffer CapacityError DataType HostArena ITensor
InvalidInputError Layout OnertBackendError OperandInfo Plan PlanError Problem StateError Tensor
TensorTypes get_backend hookimpl list_backends load_plan plan read_trace replay save_plan verify
write_trace Progress plan_pools
Graph ModelPlan Operand Operation PlacedTensor Role Step Subgraph load_model plan_model
AdamW Update UpdateBatch UpdateScheme UpdateStep
Adam ITrainableTensor MemoryManager Quantization SGD TensorBuilder TensorKind
TensorManager TensorRegistry TensorRegistryTemplate TrainableTensor load_checkpoint save_checkpoint
Advice Fit fit optimize write_report
Target BoundModel Constant Operator bind
DivergenceError Loss OperatorSet TrainingProgress TrainingResult ending_in_logits get_operators
train
"""


def test_public_names_are_the_promised_ones():
    assert sorted(ob.__all__) == sorted(PUBLIC.split())


def test_import_loads_neither_numba_nor_a_plugin():
    loaded = run_python("import sys, onert_backend; print(*sys.modules)").split()
    assert not [
        name for name in loaded if name.startswith(("numba", "ml_dtypes", "onert_backend_"))
    ]


def test_saved_plan_is_loaded_and_used_without_numba(tmp_path):
    ob.save_plan(ob.plan(random_problem(5000), planner="greedy"), tmp_path / "plan.json")
    code = """
import sys, onert_backend as ob
plan = ob.load_plan(sys.argv[1])
tensor = ob.get_backend("cpu-numba").allocate(plan.size).tensor(0, 2, "int8")
tensor.write([1, 2])
print(tensor.read(), plan.lower_bound > 0, "numba" in sys.modules)
"""
    assert run_python(code, tmp_path / "plan.json") == "[1 2] True False"


def test_wheel_runs_with_nowhere_to_cache_and_says_that_it_compiles(tmp_path, write):
    site = tmp_path / "site"
    zipfile.ZipFile(next(WheelBuilder(str(ROOT)).build(directory=str(tmp_path)))).extractall(site)
    for pattern in (
        "onert_backend/py.typed",
        "*/hosts/torch/shim.cpp",
        "*/report/assets/*",
        "*/cl/*.cl",
    ):
        assert list(site.glob(pattern)), pattern
    # A file where each cache folder would go stops even root from writing there.
    for folder in {module.parent for module in site.rglob("*.py")}:
        (folder / "__pycache__").touch()
    environment = {"HOME": os.devnull, "PYTHONPATH": str(site)}
    write("id,lower,upper,size\na,0,2,8\nb,1,3,8\nc,2,4,8\n")
    for arguments in ("plan trace.csv -o p.csv", "check p.csv --backend cpu-numba"):
        command = [sys.executable, "-m", "onert_backend", *arguments.split()]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert (done.returncode, "16 bytes" in done.stdout) == (0, True), done.stderr
        if arguments.startswith("plan"):
            assert "Compiling kernels. To keep them, set NUMBA_CACHE_DIR" in done.stderr


def test_core_knows_no_kernel_library_of_a_microcontroller():
    sources = (path for path in (ROOT / "onert_backend").rglob("*") if path.suffix in SOURCE)
    assert not [path for path in sources if re.search("CMSIS|Helium", path.read_text("utf-8"))]
