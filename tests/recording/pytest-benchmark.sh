# shellcheck shell=sh
pip_install pytest pytest-benchmark
cat >conftest.py <<'EOF'
def pytest_benchmark_update_machine_info(machine_info):
    machine_info.clear()
EOF
cat >test_fold.py <<'EOF'
import pytest


def test_small(benchmark):
    benchmark.pedantic(sum, [range(2000)], rounds=5)


def test_large(benchmark):
    benchmark.pedantic(sum, [range(500_000)], rounds=3)


@pytest.mark.benchmark(group="sorting")
@pytest.mark.parametrize("size", [100, 200_000], ids=["a few 10", "very many"])
def test_sort(benchmark, size):
    benchmark.pedantic(sorted, [range(size)], rounds=3)
EOF
cat >test_broken.py <<'EOF'
def test_broken(benchmark):
    benchmark(int, "many")
EOF
version 'pytest --version && python -c "import pytest_benchmark as p; print(p.__version__)"'
record small 'pytest test_fold.py -k small'
record large 'pytest -q test_fold.py -k large'
record colour 'pytest -q --color=yes test_fold.py -k sort'
record groups 'pytest -q test_fold.py'
record columns 'pytest -q test_fold.py -k sort --benchmark-columns=rounds,outliers,ops,min,mean'
record no-times 'pytest -q test_fold.py -k small --benchmark-columns=rounds'
record json 'pytest -q test_fold.py -k sort --benchmark-json=out.json >/dev/null 2>&1 && cat out.json'
pytest -q test_fold.py -k "small or large" --benchmark-save=before >/dev/null 2>&1
record compare 'pytest -q test_fold.py -k "small or large" --benchmark-compare'
record failed 'pytest -q --tb=line test_fold.py test_broken.py -k "small or broken"'
