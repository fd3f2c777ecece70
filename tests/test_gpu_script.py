"""A rehearsal of `benchmarks/gpu.sh`, so that a typo cannot waste time on a GPU."""

import os
import re
import subprocess
import sys
from pathlib import Path

from processes import only_on_linux
from toys import word_pairs


@only_on_linux
def test_the_gpu_script_goes_through_every_step_on_a_cpu(tmp_path):
    for seed, name in enumerate(["multi30k/train", "multi30k/valid", "multi30k/test2016", "wmt14/newstest2013"]):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        for language, lines in zip(("en", "de"), zip(*word_pairs(4 if seed else 60, seed), strict=True), strict=True):
            (tmp_path / f"{name}.{language}").write_text("\n".join(lines), encoding="utf-8")
    script, path = (
        Path(__file__).parents[1] / "benchmarks/gpu.sh",
        f"{Path(sys.executable).parent}:{os.environ['PATH']}",
    )
    environment = {**os.environ, "PATH": path, "CUDA_VISIBLE_DEVICES": ""}
    subprocess.run(["bash", script, ".", "out", "--rehearse"], cwd=tmp_path, env=environment, check=True)
    results, profiles = ((tmp_path / "out" / name).read_text(encoding="utf-8") for name in ("results.md", "profile.md"))
    assert re.search(r"Killed after update \d\. The run ended after update 8", results)
    assert (results.count("| Marian |"), profiles.count("All kernels")) == (5, 6)
