"""A scripted agent for --agent, which runs the next shell script of a queue."""

import shlex

_AGENT = """\
cd {folder} || exit 1
for script in *.sh; do mkdir "$script.taken" 2>/dev/null && break; done
cat >"$script.taken/prompt"
cd "$OLDPWD" && sh {folder}/"$script" && echo "<experiment>${{script%.sh}}</experiment>"
"""


class ScriptedAgent:
    def __init__(self, space, *scripts):
        self._folder = space.home / "queue"
        self._folder.mkdir()
        for number, script in enumerate(scripts, 1):
            (self._folder / f"idea-{number:02}.sh").write_text(script)
        agent = space.home / "agent"
        agent.write_text(_AGENT.format(folder=shlex.quote(str(self._folder))))
        self.flags = ["--agent", shlex.join(["sh", str(agent)])]

    @property
    def prompts(self):
        return [file.read_text() for file in sorted(self._folder.glob("*.taken/prompt"))]
