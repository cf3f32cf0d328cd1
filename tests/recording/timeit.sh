# shellcheck shell=sh
pip_install ipython
version 'python --version && ipython --version'
record small 'python -m timeit -n 1000 "sum(range(10))"'
record large 'python -m timeit -n 1 -r 2 -s "import time" "time.sleep(0.02)"'
record exponent 'python -m timeit -n 1 -r 2 -u usec -s "import time" "time.sleep(0.002)"'
record verbose 'python -m timeit -v -n 100 -r 3 "sum(range(1000))"'
record ipython 'ipython --no-banner --colors=nocolor --HistoryManager.enabled=False -c "%timeit -n 1000 -r 3 sum(range(1000))"'
