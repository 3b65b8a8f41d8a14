import os
import subprocess
import sys

PROGRAM = """
import sys
import numpy as np
from boxwright.core.compiling import njit

@njit(cache=True)
def doubled(values):
    return values * 2  # allocates, so it needs Numba's runtime

print(doubled(np.arange(3)).tolist(), len(doubled.stats.cache_hits), "numba.np.linalg" in sys.modules)
if sys.argv[1:]:
    print(doubled(1.5))
"""


def test_a_cached_kernel_runs_without_the_compiler_which_still_works_afterwards(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)

    def run(*arguments):
        command = [sys.executable, tmp_path / "program.py", *arguments]
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout

    assert run() == "[0, 2, 4] 0 True\n"
    assert run("a new type") == "[0, 2, 4] 1 False\n3.0\n"
