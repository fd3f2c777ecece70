"""Time and memory of the translate command as a file grows: python -m benchmarks.stream FRENCH_TEXT_FILE"""

import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from vanilla_transformer.io.lines import read_lines

from .common import command
from .machine import describe_machine


def main() -> None:
    lines = list(dict.fromkeys(read_lines(Path(sys.argv[1]))))
    random.Random(0).shuffle(lines)
    print(describe_machine())
    for count in (0, 2_500, 25_000):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "text")
            path.write_text("".join(line + "\n" for line in lines[:count]), encoding="utf-8")
            start = time.monotonic()
            process = subprocess.Popen(command("translate", "--input", path), stdout=subprocess.DEVNULL)
            _, status, usage = os.wait4(process.pid, 0)
            if status:
                sys.exit("Translating failed; its error is above.")
            print(f"{count:,} lines: {time.monotonic() - start:.1f} s, peak {usage.ru_maxrss * 1024 / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
