# shellcheck shell=sh
pip_install pyperf
cat >bench.py <<'EOF'
import pyperf

runner = pyperf.Runner()
runner.bench_func("fold", sum, range(100))
runner.bench_func("sort many", sorted, range(100_000))
EOF
version 'python -c "import pyperf; print(pyperf.__version__)"'
record small 'python -m pyperf timeit -p 2 -n 2 --min-time 0.005 "sum(range(10))"'
record large 'python -m pyperf timeit -q -p 2 -n 2 -l 1 -s "import time" "time.sleep(0.02)"'
record command 'python -m pyperf command -q -p 2 -n 2 -l 1 -- sleep 0.01'
record several 'python bench.py -p 2 -n 2 --min-time 0.005 -o out.json'
record stats 'python -m pyperf stats -b fold out.json'
record one-value 'python -m pyperf timeit -p 1 -n 1 -l 100 "sum(range(10))"'
record memory 'python -m pyperf timeit -q -p 2 -n 2 -l 1 --tracemalloc "list(range(100_000))"'
