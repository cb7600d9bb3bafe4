"""Stands in for `claude -p`. Its prompt says what it does, and it exits with 0 on SIGTERM."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from fake_transcript import ClaudeTranscript

arguments, home = sys.argv[1:], Path.home()
with (home / "launches").open("a") as launches:
    launches.write(json.dumps(arguments) + "\n")
transcript = ClaudeTranscript(home, Path.cwd())
is_resumed = "--resume" in arguments
if is_resumed:
    transcript.id = arguments[arguments.index("--resume") + 1]
    transcript.file = transcript.file.with_stem(transcript.id)
else:
    (home / "task").write_text(arguments[-1])
task = (home / "task").read_text()
transcript.claim(os.getpid())
transcript.prompt(arguments[-1])
signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
if task == "hang always" or (task == "hang once" and not is_resumed):
    tool = subprocess.Popen(["tail", "-f", "/dev/null"], start_new_session=True)
    (home / "tool").write_text(str(tool.pid))
    time.sleep(300)
transcript.call(f"cat {os.getpid()}", "read")
if is_resumed:
    Path("done").touch()
transcript.answer("That is all.")
print("resumed" if is_resumed else "first")
# A real client is not gone before anyone has looked at it.
os.environ["FLEETWARD_HOME"] = os.environ["_FLEETWARD_EXEC_HOME"]
status = [sys.executable, "-m", "fleetward", "status", "--json"]
while not is_resumed and b'"claude-' not in subprocess.check_output(status):
    time.sleep(0.1)
