set -eu
python3 -m pip download -q --no-deps --no-binary toolz toolz==1.0.0
tar xzf toolz-1.0.0.tar.gz --strip-components=1
rm toolz-1.0.0.tar.gz
printf '%s\n' __pycache__/ .pytest_cache/ > .gitignore
