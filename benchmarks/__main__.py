"""The figures of docs/performance.md. It needs Linux and wrk, and a quiet machine."""

import shutil
import subprocess
import sys

from benchmarks.harness import hardware

if not shutil.which("wrk"):
    sys.exit("wrk is missing. On Debian: apt-get install wrk")
print(hardware(), flush=True)
for name in sys.argv[1:] or ("single_rows", "bulk", "core", "long_stream"):
    print(f"\n## {name}\n", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
