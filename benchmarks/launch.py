"""Run a command and record its time and peak memory: python launch.py RECORD LIMIT COMMAND...

A child's peak counts the process that started it, so the large benchmark starts this small one.
"""

import json
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

record, limit, *command = sys.argv[1:]
started = time.perf_counter()
child = subprocess.Popen(command)
timer = threading.Timer(float(limit), child.kill)
timer.start()
_, status, usage = os.wait4(child.pid, 0)
seconds = time.perf_counter() - started
timer.cancel()
child.returncode = os.waitstatus_to_exitcode(status)
megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
Path(record).write_text(json.dumps([seconds, megabytes, child.returncode]))
