# shellcheck shell=sh
pip_install ruff
printf '[lint]\nselect = ["E", "F"]\n' >ruff.toml
printf 'import os\nimport sys\n\nprint(total)\n' >three.py
printf 'print(total)\n' >one.py
printf 'print(1)\n' >clean.py
printf 'import os\n\ndef fold(:\n' >broken.py
printf 'no-such-setting = 1\n' >bad.toml
mkdir empty
cases() {
    record "${1}full" 'ruff check three.py'
    record "${1}one" 'ruff check one.py'
    record "${1}clean" 'ruff check clean.py'
    record "${1}statistics" 'ruff check --statistics three.py'
    record "${1}json" 'ruff check --output-format json three.py'
    record "${1}syntax" 'ruff check broken.py one.py'
    record "${1}syntax-json" 'ruff check --output-format json broken.py'
    record "${1}syntax-statistics" 'ruff check --statistics broken.py'
    record "${1}missing-file" 'ruff check gone.py'
}
version 'ruff --version'
cases ''
record colour 'FORCE_COLOR=1 ruff check three.py'
record concise 'ruff check --output-format concise three.py one.py'
record grouped 'ruff check --output-format grouped three.py'
record quiet 'ruff check -q --output-format concise three.py'
record quiet-clean 'ruff check -q clean.py'
record clean-json 'ruff check --output-format json clean.py'
record fix 'cp three.py fixed.py && ruff check --fix fixed.py'
record fix-all 'echo import os >fixed.py && ruff check --fix fixed.py'
record syntax-concise 'ruff check --output-format concise broken.py'
record syntax-grouped 'ruff check --output-format grouped broken.py'
record bad-config 'ruff check --config bad.toml one.py'
record no-files 'ruff check empty'
pip_install ruff==0.6.9
cases old-
