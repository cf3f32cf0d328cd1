import re
from contextlib import ExitStack

from tests.harness.lab import TYPED
from tests.harness.terminal import Terminal, wait_for
from tests.harness.user import DONE

# Once there is a file ~/hold, the sixth run from then on never ends.
NOISY = """\
test -e ~/hold && echo >>~/hold && test $(wc -l <~/hold) = 6 && touch ~/held && sleep 600
echo >>~/runs
echo $(head -1 src/cost.*).0$(($(wc -l <~/runs) % 7))
"""
GREEN = "\x1b[32m"


def frame(capture, showing=""):
    """The view without the time elapsed, caught while it is not being redrawn."""

    def whole():
        text = capture()
        return "╯" in text and showing in text and text.strip()

    timeless = re.sub(
        r"(?<![\w\[;])\d+[ms]( \d+s)?\b", "<elapsed>", wait_for(whole, explain=capture)
    )
    return re.sub(" +│", " │", timeless)  # The padding goes by the length of that time.


def test_the_live_view(repo, lab, session, screen):
    repo.commit({"bench.sh": NOISY})
    session.command("optimize", f"{TYPED} --pairing in-turn")
    for cost in (50, 90, "x"):
        repo.write({"src/cost.txt": f"{cost}\n"})
        session.stop(f"[bold]try[/bold] {cost}")
    repo.write({"src/cost.txt": "49\n", "../home/hold": ""})
    repo.use_extras()
    with ExitStack() as stack:

        def watch(**env):
            command = ["sh", repo.plugin / "bin/iloop", "watch"]
            terminal = Terminal(command, repo.root, {**repo.env, **env}, (100, 30))
            stack.callback(terminal.close)
            return terminal

        coloured, plain = watch(), watch(NO_COLOR="1")
        assert GREEN in frame(lambda: coloured.coloured_screen)
        assert GREEN not in frame(lambda: plain.coloured_screen)

        hook = session.begin("stop")
        stack.callback(hook.communicate)
        stack.callback(hook.terminate)
        wait_for((repo.home / "held").exists)
        phase = repo.status["loop"]["phase"]
        shown = frame(lambda: coloured.screen, phase)
        assert frame(lambda: plain.screen, phase) == shown
    assert "▁█×" in shown and "[bold]try[/bold] 50" in shown
    assert shown == screen


def test_piped_it_prints_lines_until_the_loop_ends(repo, session, screen):
    repo.use_extras()
    session.start("x")
    watcher = repo.spawn("watch")
    first = watcher.stdout.readline()
    session.stop(DONE)
    rest = watcher.communicate(timeout=300)[0]
    assert first == screen
    assert (watcher.returncode, repo.status["last"]["reason"]) == (0, "done")
    assert rest.endswith(repo.iloop("status").stdout)
