"""What real tools printed, as scripts/record-tools kept it."""

from pathlib import Path

from iloop.readers import metric
from iloop.readers.reading import Wanted
from iloop.system.process.result import CommandResult

RECORDED = Path(__file__).parents[1] / "data/tools"


def cases(tool):
    """Each case's exit code and command, by its name."""
    rows = (RECORDED / tool / "cases.tsv").read_text("utf-8").splitlines()
    return {name: (int(code), command) for name, code, command in (r.split("\t", 2) for r in rows)}


def all_cases():
    """Names such as `hyperfine/small`."""
    tools = sorted(folder.name for folder in RECORDED.iterdir())
    return [f"{tool}/{case}" for tool in tools for case in cases(tool)]


def recorded(name):
    tool, case = name.split("/")
    exit_code, command = cases(tool)[case]
    streams = [RECORDED / f"{name}.{stream}" for stream in ("stdout", "stderr")]
    stdout, stderr = (path.read_bytes().decode() if path.exists() else "" for path in streams)
    return CommandResult(command, exit_code, 1, stdout, stderr, "", None)


def printed(stdout, stderr="", command="./bench", exit_code=0):
    return CommandResult(command, exit_code, 1, stdout, stderr, "", None)


def parse(stdout, name="", regex="", stderr=""):
    """The reading that a baseline would take."""
    return metric.read(printed(stdout, stderr), Wanted(name or "", regex))
