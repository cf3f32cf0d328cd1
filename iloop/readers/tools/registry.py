"""The tools whose figures are read as they print them."""

from iloop.readers.tools import (
    coverage,
    eslint,
    go_bench,
    google_benchmark,
    hyperfine,
    jmh,
    mypy,
    python,
    ruff,
    rust,
    time,
    tsc,
    vitest_bench,
)

TOOLS = [
    coverage.COVERAGE_PY,
    rust.CRITERION,
    eslint.TOOL,
    go_bench.TOOL,
    google_benchmark.TOOL,
    hyperfine.TOOL,
    coverage.ISTANBUL,
    jmh.TOOL,
    rust.LIBTEST,
    mypy.TOOL,
    python.PYPERF,
    python.PYTEST_BENCHMARK,
    ruff.TOOL,
    time.TOOL,
    python.TIMEIT,
    tsc.TOOL,
    vitest_bench.TOOL,
]
