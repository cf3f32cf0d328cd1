"""Passwords, tokens and private files stay on this machine."""

import pytest

from iloop.system import secrets
from tests.core.test_challenge import VALUE, begin, cost, prompts_seen, reply

SECRET = "made-up-secret1"


@pytest.mark.parametrize(
    "line",
    [
        "psql postgresql://me:{}@db/x",
        "PGPASSWORD={} psql",
        "AWS_SECRET_ACCESS_KEY='{}' make",
        "deploy --api-key {} --fast",
        "psql 'host=db password={}'",
        "curl -H 'Authorization: Bearer {}' https://x",
        "curl -s -u me:{} https://x",
        "wget 'https://x/?access_token={}&page=2'",
        "mysql -u root -p{} shop",
        '+API_KEY = "{}"',
        "found ghp_0123456789{}",
        "-----BEGIN RSA PRIVATE KEY-----\n{}",
    ],
)
def test_a_secret_is_masked(line):
    assert "made" not in secrets.masked(line.format(SECRET))


@pytest.mark.parametrize(
    "line",
    [
        "token = next(tokens)",
        "connect(password=password, port=1)",
        "MAX_TOKENS=100 GH_TOKEN=$TOKEN make",
        'A_TOKEN="$(rm -rf x)" make',
        "iloop run --max-tokens 500k",
        "http://localhost:8080/a@b",
    ],
)
def test_other_text_stays(line):
    assert secrets.masked(line) == line


def test_nothing_that_leaves_has_the_password(repo, lab):
    begin(lab, reply(VALUE), flags=["--gate", f"PGPASSWORD={SECRET} sh tests/check.sh", "--save"])
    saved = repo.read("loop.run.yaml")
    assert "$VARIABLE" in lab.begin(check=False).stderr
    lab.costs(90)
    repo.iloop("land", check=True)
    repo.iloop("report", check=True)
    written = [saved, repo.git("log"), repo.read(".iloop/lab/report.html"), *prompts_seen(lab)]
    written.append(repo.iloop("report", "--format", "markdown").stdout)
    assert all("PGPASSWORD" in each and SECRET not in each for each in written)


def test_the_model_is_not_told_a_secret_that_a_check_prints(repo, session):
    repo.env["SERVICE_TOKEN"] = SECRET
    session.start("fix it --until 'echo refused $SERVICE_TOKEN; false'")
    assert "refused ***" in session.stop().told


@pytest.mark.parametrize(("name", "mode"), [("src/.env", 0o644), ("src/settings", 0o600)])
def test_a_private_file_is_restored_but_never_passed_on(repo, lab, name, mode):
    begin(lab, reply(VALUE))
    repo.write({name: "whisper\n"})
    (repo.root / name).chmod(mode)
    assert lab.step(cost(90))["missing"] == [name]
    assert name in repo.iloop("land", check=True).stdout
    written = [repo.git("log", "--all", "-p"), repo.iloop("show", "1").stdout, *prompts_seen(lab)]
    assert "whisper" not in "".join(written)
    assert lab.step({**cost(95), name: "other\n"})["status"] == "discard"
    assert repo.read(name) == "whisper\n"
