"""A stand-in for Madrox's server and log folder, with the habits that its source shows."""

import json
import re
import shutil
import threading
import time
import uuid
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from fleetward_terminal.capture import Capture
from tests.support import FIXTURES

SECRET = "plain-words-that-no-pattern-would-catch"


def screen(name, client="claude"):
    """Madrox captures a pane without its styles."""
    return "\n".join(Capture((FIXTURES / f"screens/{client}/{name}.ansi").read_text()).lines)


class FakeMadrox:
    ahead_s = 0  # added to the times in its logs

    def __init__(self, folder):
        self.folder = folder
        self.instances, self.screens, self.fake_clients = {}, {}, {}
        self.calls, self.queued = [], []
        self.unanswered = set()  # the ids of the agents whose prompt has had no answer yet
        self.sends = "work"  # or "fail", "queue", or "vanish": says success and types nothing
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), self._handler())
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def add(self, name, shows="idle_fresh", parent=None, worktree=False, **fields):
        """Returns its id. Its state is `idle` even while it works."""
        id = str(uuid.uuid4())
        self.screens[id] = screen(shows)
        workspace = self.folder.parent / "workspaces" / id
        workspace.mkdir(parents=True)
        self.instances[id] = {
            "id": id,
            "name": name,
            "role": "backend_developer",
            "model": None,
            "bypass_isolation": False,
            "sandbox_mode": None,
            "state": "idle",
            "instance_type": "claude",
            "workspace_dir": str(workspace),
            "use_worktree": worktree,
            "git_repo": str(self.folder.parent) if worktree else None,
            "parent_instance_id": parent,
            "created_at": datetime.now(UTC).isoformat(),
            "environment_vars": {"HARMLESS_NAME": SECRET},
        } | fields
        self._write("state/instances.json", "w", self.instances)
        self.audit("instance_spawn", id, instance_name=name, role="backend_developer")
        return id

    def audit(self, event_type, id, **details):
        row = {"level": "INFO", "event": event_type, "instance_id": id, "details": details}
        self._log(f"audit/audit_{time.strftime('%Y%m%d')}.jsonl", event_type, row)

    def communicate(self, event_type, id, content):
        row = {"message": "a line for people", "content": content, "tokens": len(content.split())}
        self._log(f"instances/{id}/communication.jsonl", event_type, row | {"cost": 0.5})

    def send_to_instance(self, instance_id, message, wait_for_response=True, timeout_seconds=30):
        """An agent is `busy` only while some sender waits for its reply."""
        if self.sends == "fail":
            return {"success": False, "error": "the session is gone"}
        if self.instances[instance_id]["state"] == "busy" or self.sends == "queue":
            self.queued.append(message)
            return {"success": True, "response": {"status": "queued"}}
        if self.sends == "work":  # whatever the screen shows
            self._type(instance_id, message)
        time.sleep(timeout_seconds * wait_for_response)
        return {"success": True, "response": {"status": "sent"}}

    def interrupt_instance(self, instance_id):
        """Ctrl-C and then Enter, which submits a prompt that the client has put back."""
        self.instances[instance_id]["state"] = "idle"
        if instance_id in self.unanswered:
            self.screens[instance_id] = f"● Bash(ls)\n\n{screen('waiting_model_frame1')}"
        else:
            self.screens[instance_id] = screen("idle_fresh")
        return {"success": True}

    def spawn_claude(self, name, role="general", parent_instance_id=None, **others):
        return {
            "success": True,
            "instance_id": self.add(name, parent=parent_instance_id, role=role),
        }

    def spawn_codex(
        self,
        name,
        model=None,
        sandbox_mode="workspace-write",
        profile=None,
        initial_prompt=None,
        bypass_isolation=True,
        parent_instance_id=None,
    ):
        limits = {"bypass_isolation": bypass_isolation, "sandbox_mode": sandbox_mode}
        id = self.add(name, parent=parent_instance_id, instance_type="codex", **limits)
        shows = "idle_half_typed" if self.sends == "vanish" else "idle_fresh"
        self.screens[id] = screen(shows, "codex")
        return {"status": "spawned", "instance_id": id}

    def suspend_instance(self, instance_id):
        """It does this by itself some time after its last message, even to a working agent."""
        self._kill_session(instance_id)
        self.instances[instance_id]["state"] = "suspended"
        self.audit("instance_suspended", instance_id)

    def terminate_instance(self, instance_id, force=False):
        if not force and self.instances[instance_id]["state"] == "busy":
            return {"success": False, "message": "try with force=true"}
        self._kill_session(instance_id)
        for id, instance in self.instances.items():
            if instance["parent_instance_id"] == instance_id and instance["state"] != "terminated":
                self.terminate_instance(id, True)
        self.instances[instance_id]["state"] = "terminated"
        if self.instances[instance_id]["git_repo"]:  # `git worktree remove --force`
            shutil.rmtree(self.instances[instance_id]["workspace_dir"])
        self.audit("instance_terminate", instance_id, force=force, final_state="terminated")
        return {"success": True}

    def _type(self, id, message):
        self.communicate("message_sent", id, message)
        typed = f"[MSG:{uuid.uuid4()}] {message}"
        if fake_client := self.fake_clients.get(id):
            fake_client.tmux.run(["send-keys", "-t", fake_client.id, "-l", typed])
            fake_client.tmux.run(["send-keys", "-t", fake_client.id, "Enter", "Enter"])
        else:
            self.screens[id] = f"❯ {typed}\n\n{screen('waiting_model_frame1')}"

    def _kill_session(self, id):
        self.screens.pop(id, None)
        if fake_client := self.fake_clients.pop(id, None):
            fake_client.tmux.run(["kill-session", "-t", fake_client.id])

    def _log(self, path, event_type, row):
        now = datetime.fromtimestamp(time.time() + self.ahead_s).isoformat()  # noqa: DTZ006 (no zone)
        self._write(path, "a", {"timestamp": now, "event_type": event_type, **row})

    def _write(self, path, mode, value):
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        with (self.folder / path).open(mode) as file:
            file.write(json.dumps(value) + "\n")

    def _handler(madrox):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                terminal = re.fullmatch(r"/instances/([\w-]+)/terminal\?lines=\d+", self.path)
                if self.path == "/instances":
                    self.reply(200, {"instances": dict(madrox.instances)})
                elif terminal and terminal[1] in madrox.screens:
                    self.reply(200, {"content": madrox.screens[terminal[1]]})
                else:
                    self.reply(404, {"detail": "Not Found"})

            def do_POST(self):
                call = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                madrox.calls.append((call["tool"], call["arguments"]))
                try:
                    self.reply(200, getattr(madrox, call["tool"])(**call["arguments"]))
                except TypeError as error:  # an argument that the tool does not take
                    self.reply(500, {"detail": str(error)})

            def reply(self, status, value):
                self.send_response(status)
                self.end_headers()
                self.wfile.write(json.dumps(value).encode())

            def log_message(self, *_):
                pass

        return Handler
