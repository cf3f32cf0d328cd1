# shellcheck shell=sh
pip_install mypy
printf 'count: int = "one"\nname: str = 1\nreveal_type(name)\n' >two.py
printf 'count: int = "one"\n' >one.py
printf 'count: int = 1\n' >clean.py
printf 'def fold(:\n' >broken.py
printf '[mypy\n' >bad.ini
mkdir empty
version 'mypy --version'
record one 'mypy one.py'
record several 'mypy one.py two.py clean.py'
record clean 'mypy clean.py'
record colour 'TERM=xterm MYPY_FORCE_COLOR=1 mypy --pretty two.py'
record no-summary 'mypy --no-error-summary --show-column-numbers two.py'
record json 'mypy --output json two.py'
record syntax 'mypy broken.py two.py'
record syntax-no-summary 'mypy --no-error-summary broken.py two.py'
record syntax-json 'mypy --output json broken.py two.py'
record missing-file 'mypy gone.py'
record no-files 'mypy empty'
record bad-config 'mypy --config-file bad.ini clean.py'
