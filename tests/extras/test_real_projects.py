"""Workspaces under real installers and build systems."""

import json
import sys

import pytest

from tests.harness.install import index_settings

BACKENDS = {
    "setuptools": "setuptools.build_meta",
    "hatchling": "hatchling.build",
}


def verdicts(repo, source, template, metric, *flags):
    """Of a better and then a worse figure, which the source holds where the template has `{}`."""
    places = repo.home / "places"
    repo.env["PLACES"] = str(places)
    flags = ["--name", "it", "--edit", source, "--metric", f"pwd >>$PLACES; {metric}", *flags]
    repo.iloop("optimize", "less", *flags, check=True)
    (baseline,) = repo.rows("baseline", campaign="it")
    assert baseline["standing"]["pairing"] == "in-turn", baseline["method"]
    places.unlink()
    rows = []
    for figure in (90, 95):
        repo.write({source: template.replace("{}", str(figure))})
        rows.append(json.loads(repo.iloop("step", "--json").stdout))
    assert places.read_text().splitlines().count(str(repo.root)) == 1  # The keep's last word.
    return [(row["status"], row["value"], row["comparison"]["incumbent_samples"]) for row in rows]


EXPECTED = [("keep", 90, [100]), ("discard", 95, [90])]


@pytest.mark.parametrize(
    ("backend", "parent", "venv"),
    [
        ("hatchling", "src/", "venv"),
        pytest.param("setuptools", "src/", ".venv", marks=pytest.mark.exhaustive),
        pytest.param("setuptools", "", "../env", marks=pytest.mark.exhaustive),
    ],
)
def test_an_editable_install(repo, backend, parent, venv):
    project = f'[build-system]\nrequires = ["{backend}"]\nbuild-backend = "{BACKENDS[backend]}"\n'
    project += '[project]\nname = "shop"\nversion = "1"\n'
    source = f"{parent}shop/cost.py"
    repo.commit(
        {
            "pyproject.toml": project,
            ".gitignore": "*venv/\n*.egg-info/\n",
            f"{parent}shop/__init__.py": "",
            source: "COST = 100\n",
            "scripts/bench.py": "from shop.cost import COST\nprint(COST)\n",
        }
    )
    repo.run(sys.executable, "-m", "venv", "--without-pip", venv, check=True)
    python = repo.root / venv / "bin/python"
    pip = [sys.executable, "-m", "pip", "--python", python]
    repo.run(*pip, "install", "-qe", ".", check=True, **index_settings())
    repo.env["PATH"] = f"{python.parent.resolve()}:{repo.env['PATH']}"
    assert verdicts(repo, source, "COST = {}\n", "python scripts/bench.py") == EXPECTED


def test_a_monorepo_of_npm_workspaces(repo):
    repo.commit(
        {
            "package.json": '{"private": true, "workspaces": ["packages/*"]}',
            ".gitignore": "node_modules/\npackage-lock.json\n",
            "packages/cost/package.json": '{"name": "@shop/cost", "version": "1.0.0"}',
            "packages/cost/index.js": "module.exports = 100;\n",
            "bench.js": 'console.log(require("@shop/cost"));\n',
        }
    )
    repo.run("npm", "install", "--offline", "--no-audit", "--no-update-notifier", check=True)
    source = "packages/cost/index.js"
    found = verdicts(repo, source, "module.exports = {};\n", "node bench.js")
    assert found == EXPECTED


def test_a_cmake_build_that_was_configured_in_the_users_tree(repo):
    lists = "cmake_minimum_required(VERSION 3.10)\nproject(shop C)\n"
    lists += "add_executable(shop main.c cost.c)\n"
    main = '#include <stdio.h>\nextern int cost;\nint main(void) { printf("%d\\n", cost); }\n'
    repo.commit({"CMakeLists.txt": lists, "main.c": main, "cost.c": "int cost = 100;\n"})
    repo.commit({".gitignore": "build/\n"})
    repo.run("cmake", "-B", "build", check=True)
    flags = ["--build", "cmake --build build >>~/built"]
    assert verdicts(repo, "cost.c", "int cost = {};\n", "build/shop", *flags) == EXPECTED
    assert repo.run("build/shop").stdout == "90\n"
    repo.write({"../home/built": "", "cost.c": "int cost = 80;\n"})
    repo.iloop("step", check=True)
    assert "main.c" not in repo.read("../home/built")
