import pytest

from tests.harness.lab import TYPED
from tests.harness.terminal import Terminal
from tests.harness.user import DONE

NOISY = (
    "test -e ~/hold && echo >>~/runs && test $(wc -l <~/runs) = 6 && sleep 99; "
    "echo $(head -1 src/cost.*).$$"
)


@pytest.mark.parametrize("colour", [True, False])
def test_the_live_view(repo, lab, session, colour):
    repo.commit({"bench.sh": NOISY})
    session.command("optimize", TYPED)
    for cost in (50, 90, "x"):
        repo.write({"src/cost.txt": f"{cost}\n"})
        session.stop(f"[bold]try[/bold] {cost}")
    repo.write({"src/cost.txt": "49\n", "../home/hold": ""})
    env = {**repo.env, **({} if colour else {"NO_COLOR": "1"})}
    terminal = Terminal(["sh", repo.plugin / "bin/iloop", "watch"], repo.root, env, (100, 30))
    hook = session.begin("stop")
    try:
        terminal.expect("experiment 4: measuring, pair 3")
        terminal.expect("▁█×")
        terminal.expect("[bold]try[/bold] 50")
        assert ("\x1b[32m" in terminal.coloured_screen) == colour
        print(terminal.screen)
    finally:
        terminal.close()
        hook.terminate()
        hook.communicate()


def test_piped_it_prints_lines_until_the_loop_ends(repo, session):
    session.start("x")
    watcher = repo.spawn("watch")
    assert watcher.stdout.readline() == "iteration 1 of 20: Claude is working\n"
    session.stop(DONE)
    assert "Done after 1 iteration" in watcher.communicate(timeout=60)[0]
