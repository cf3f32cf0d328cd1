"""What the model may run without asking, and which checks it is offered."""

import pytest

from iloop.loop import allowed
from iloop.loop.state.loop import Loop, LoopOptions
from iloop.loop.task import suggestions
from iloop.record.project import Project


@pytest.mark.parametrize(
    ("bound", "command", "is_allowed"),
    [
        ("pytest -q", "iloop status --json", True),
        ("pytest -q", "iloop show 3", True),
        ("pytest -q", "iloop diff >app.py", False),
        ("pytest -q", "iloop accept", False),
        ("uv run pytest -q tests", "uv run pytest -x 'tests/test_a.py::test_b[1]'", True),
        ("pytest -q", 'pytest -k "a and b"', True),
        ("pytest -q", "pytest --basetemp src", False),
        ("pytest -q", "pytest tests; rm a", False),
        ("pytest -q", 'pytest "$(rm a)"', False),
        ("pytest -q", "pytest ../other", False),
        ("cd web && npm test", "cd web && npm test -- -t cart", True),
        ("go test ./...", "go test ./cart -run TestSum", True),
        ("go test ./...", "go test -exec rm ./cart", False),
        ("mvn -q test", "mvn -q test -Dtest=CartTest", True),
        ("mvn -q test", "mvn -q test deploy", False),
        ("make test", "make test deploy", False),
    ],
)
def test_commands_that_need_no_approval(bound, command, is_allowed):
    loop = Loop(options=LoopOptions(verify=[bound]))
    assert (
        allowed.is_read_only(command) or allowed.is_part_of_a_suite(loop, command)
    ) == is_allowed


def test_the_hook_allows_them(repo, session):
    session.start("x --verify 'python -m unittest'")
    for command in ("iloop log", "python -m unittest test_a.T.test_b"):
        answer = session.send("edit", tool_name="Bash", tool_input={"command": command})
        assert answer.fields["hookSpecificOutput"]["permissionDecision"] == "allow"


def test_what_is_offered_from_ci(repo):
    repo.write(
        {
            "web/package.json": '{"scripts": {"test": "jest", "lint": "eslint --fix ."}}',
            "api/app.py": "",
            ".github/workflows/ci.yml": """
jobs:
  web:
    defaults: {run: {working-directory: web}}
    steps: [{run: npm test}, {run: npm run lint}]
  api:
    steps:
      - {run: mypy ., working-directory: api}
      - run: |
          cd api
          pytest -q
      - {run: flake8, continue-on-error: true}
      - run: pylint app || true
      - run: ruff format .
      - run: ruff format --check .
      - run: tox -e $TOXENV
      - run: tox -e ${{ matrix.env }}
""",
        }
    )
    assert list(suggestions.find(Project(repo.root))) == [
        "cd web && npm test",
        "cd api && mypy .",
        "cd api && pytest -q",
        "ruff format --check .",
    ]
