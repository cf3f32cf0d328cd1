"""A stand-in for GitHub's REST API, for the real gh, with a bare repository as the remote.

Each push really runs the `run` steps of the workflows, and keeps a log in the form of GitHub's.
"""

import json
import re
import shutil
import subprocess
import tempfile
import threading
from http.server import BaseHTTPRequestHandler
from itertools import count
from pathlib import Path
from socketserver import ThreadingUnixStreamServer
from urllib.parse import parse_qsl, unquote, urlsplit

import yaml

REPOSITORY = "acme/shop"
WORKFLOW = ".github/workflows/ci.yml"
SUITE = "python -m unittest"

TESTS = """\
import os, unittest
import app

class T(unittest.TestCase):
    def test_anywhere(self): pass
    def test_in_ci(self): self.assertTrue(app.WORKS or not os.environ.get("CI"), "no locale")
"""

FIX = {"app.py": "WORKS = 'now'\n"}


def workflow(**jobs):
    """Each job is a command, or a mapping with `run` and the job's other keys."""
    specs = {name: job if isinstance(job, dict) else {"run": job} for name, job in jobs.items()}
    for spec in specs.values():
        spec["steps"] = [{"run": "true"}, {"name": "Check it", "run": spec.pop("run")}]
    return {WORKFLOW: yaml.safe_dump({"name": "CI", "on": "push", "jobs": specs})}


def red_in_ci(space):
    """The branch `fix` is pushed. Its job `test` fails there and on main, but not here."""
    jobs = workflow(test=SUITE, lint="true", deploy={"run": "true", "if": False})
    space.commit({"app.py": "WORKS = 0\n", "test_app.py": TESTS, ".gitignore": "*.pyc\n", **jobs})
    github = GitHub(space)
    github.push("main")
    space.commit({"notes": "begun\n"})
    github.push()
    return github


class GitHub:
    def __init__(self, space):
        """The project is put on the branch `fix`, and nothing is pushed yet."""
        self.runs, self.check_runs, self.statuses, self.logs = [], [], [], {}
        self.pull_request = {"mergeable": True}
        self.required, self.rules = [], []
        self.is_busy = lambda: False
        """While it is true, every job is still running."""
        self.errors = []
        """Each is the status and the message that one request gets."""
        self._space = space
        self._ids = count(100)
        self._lock = threading.Lock()
        self._folder = Path(tempfile.mkdtemp())  # A socket's path must be short.
        self.bare = self._folder / "shop.git"
        self._pushes = self._folder / "pushes"
        self._connect(space)
        self._server = ThreadingUnixStreamServer(str(self._folder / "api"), _Handler)
        self._server.github = self
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def _connect(self, space):
        space.git("init", "-q", "--bare", "-b", "main", self.bare)
        hook = self.bare / "hooks/post-receive"
        hook.write_text(f"#!/bin/sh\ncat >>{self._pushes}\n")
        hook.chmod(0o755)
        self._pushes.touch()
        space.git("remote", "add", "origin", f"https://github.com/{REPOSITORY}.git")
        space.git("config", "remote.origin.pushurl", self.bare)
        space.git("switch", "-qc", "fix")
        settings = space.home / ".config/gh"
        settings.mkdir(parents=True)
        (settings / "config.yml").write_text(f"http_unix_socket: {self._folder}/api\n")
        space.env["GH_TOKEN"] = "dummy"

    def close(self):
        self._server.shutdown()
        self._server.server_close()
        shutil.rmtree(self._folder)

    def push(self, branch="fix"):
        self._space.git("push", "-q", "origin", f"HEAD:refs/heads/{branch}")
        self.run_jobs()

    def tip(self, branch="fix"):
        return self._space.run("git", "-C", self.bare, "rev-parse", branch).stdout.strip()

    def run_jobs(self):
        with self._lock:
            pushes = self._pushes.read_text().splitlines()
            self._pushes.write_text("")
            for _, sha, ref in map(str.split, pushes):
                self._run_workflow(sha, ref.removeprefix("refs/heads/"))

    def rerun(self):
        """Another attempt at the last run."""
        run = self.runs.pop()
        self._run_workflow(run["head_sha"], run["head_branch"], run["id"])

    def _run_workflow(self, sha, branch, run_id=None):
        with tempfile.TemporaryDirectory() as folder:
            self._space.git("clone", "-q", "--no-checkout", self.bare, folder)
            self._space.git("-C", folder, "checkout", "-q", sha)
            if not Path(folder, WORKFLOW).exists():
                return
            spec = yaml.safe_load(Path(folder, WORKFLOW).read_text())
            run_id = run_id or next(self._ids)
            jobs = [self._run_job(name, job, folder) for name, job in spec["jobs"].items()]
        self.check_runs += [{**job, "head_sha": sha, "check_suite": {"id": run_id}} for job in jobs]
        has_failed = any(job["conclusion"] == "failure" for job in jobs)
        self.runs.append(
            {
                "id": run_id,
                "name": spec["name"],
                "workflow_id": 1,
                "check_suite_id": run_id,
                "event": "push",
                "head_sha": sha,
                "head_branch": branch,
                "status": "completed",
                "conclusion": "failure" if has_failed else "success",
            }
        )

    def _run_job(self, name, spec, folder):
        job = {"id": next(self._ids), "name": name, "status": "completed", "steps": []}
        if spec.get("if") is False:
            return {**job, "conclusion": "skipped"}
        lines, conclusion = ["Current runner version: '2.330.0'"], "success"
        for step in spec["steps"]:
            done = subprocess.run(
                ["bash", "-ec", step["run"]],
                cwd=folder,
                env={**self._space.env, "CI": "true"},
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
            lines += [f"##[group]Run {step['run']}", f"\x1b[36;1m{step['run']}\x1b[0m"]
            lines += ["shell: /usr/bin/bash -e {0}", "##[endgroup]", *done.stdout.splitlines()]
            conclusion = "failure" if done.returncode else "success"
            job["steps"].append({"name": step.get("name", "Run"), "conclusion": conclusion})
            if done.returncode:
                lines.append(f"##[error]Process completed with exit code {done.returncode}.")
                break
        lines += ["Post job cleanup.", "Cleaning up orphan processes"]
        stamped = "".join(f"2026-01-01T00:00:00.0000000Z {line}\n" for line in lines)
        self.logs[job["id"]] = f"\ufeff{stamped}"
        return {**job, "conclusion": conclusion}

    def answer(self, path, query):
        """The status, and JSON or text."""
        if self.errors:
            status, message = self.errors.pop(0)
            return status, {"message": message}
        self.run_jobs()
        path = unquote(path).removeprefix(f"/repos/{REPOSITORY}")
        if found := re.fullmatch(r"/commits/(.+)/(check-runs|status|pulls)", path):
            return 200, self._of_commit(self.tip(found[1]), found[2], query)
        if path == "/actions/runs":
            runs = [run for run in self.runs if run["head_sha"] == query["head_sha"]]
            return 200, _page("workflow_runs", self._as_they_stand(runs), query)
        if found := re.fullmatch(r"/actions/jobs/(\d+)(/logs)?", path):
            if not found[2]:
                return 200, next(job for job in self.check_runs if job["id"] == int(found[1]))
            if int(found[1]) not in self.logs:
                return 410, {"message": "Gone"}
            return 302, f"https://logs.example.invalid/download/{found[1]}"
        if path.startswith("/download/"):
            return 200, self.logs[int(path.rpartition("/")[2])]
        checks = [{"context": name} for name in self.rules]
        known = {
            "": {"full_name": REPOSITORY, "default_branch": "main"},
            "/pulls/1": self._pull_request(),
            "/branches/main": {
                "protection": {"required_status_checks": {"contexts": self.required}}
            },
            "/rules/branches/main": [
                {"type": "required_status_checks", "parameters": {"required_status_checks": checks}}
            ],
        }
        return (200, known[path]) if path in known else (404, {"message": "Not Found"})

    def _of_commit(self, sha, what, query):
        if what == "pulls":
            return [self._pull_request()] if self.pull_request else []
        if what == "status":
            return _page("statuses", [it for it in self.statuses if it["sha"] == sha], query)
        jobs = [job for job in self.check_runs if job["head_sha"] == sha]
        return _page("check_runs", self._as_they_stand(jobs), query)

    def _as_they_stand(self, runs):
        if runs and runs[0]["head_sha"] == self.tip() and self.is_busy():
            return [{**run, "status": "in_progress", "conclusion": None} for run in runs]
        return runs

    def _pull_request(self):
        branches = {"head": {"ref": "fix"}, "base": {"ref": "main"}}
        return {"number": 1, "state": "open", **branches, **(self.pull_request or {})}


def _page(key, items, query):
    size = int(query.get("per_page", 30))
    first = (int(query.get("page", 1)) - 1) * size
    return {"total_count": len(items), key: items[first : first + size]}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        status, content = self.server.github.answer(url.path, dict(parse_qsl(url.query)))
        is_text = isinstance(content, str)
        body = (content if is_text else json.dumps(content)).encode()
        self.send_response(status)
        self.send_header("Content-Type", "text/plain" if is_text else "application/json")
        self.send_header("Content-Length", str(len(body)))
        if status == 302:
            self.send_header("Location", content)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
