# shellcheck shell=sh
pip_install coverage pytest pytest-cov
cat >shop.py <<'EOF'
def price(count):
    if count > 10:
        return count * 2
    return count * 3


def refund(count):
    total = price(count)
    return -total
EOF
cat >test_shop.py <<'EOF'
from shop import price


def test_price():
    assert price(1) == 3
EOF
cat >test_wrong.py <<'EOF'
def test_wrong():
    assert 1 == 2
EOF
version 'coverage --version'
coverage run -m pytest -q test_shop.py >/dev/null
record report 'coverage report'
record one-file 'coverage report shop.py'
record precise 'coverage report -m --precision=2'
record markdown 'coverage report --format=markdown'
record json 'coverage json -q -o - shop.py'
record short 'coverage report --fail-under=90'
coverage run --branch -m pytest -q test_shop.py >/dev/null
record branch 'coverage report -m'
record branch-json 'coverage json -q -o - shop.py'
record pytest 'pytest --cov=shop test_shop.py'
record pytest-colour 'pytest -q --color=yes --cov=shop --cov-branch --cov-report=term-missing test_shop.py'
record pytest-short 'pytest -q --cov=shop --cov-fail-under=90 test_shop.py'
record pytest-failed 'pytest -q --cov=shop --cov-fail-under=90'
record pytest-failed-quietly 'pytest -qq --cov=shop --cov-fail-under=90'
pip_install 'coverage==5.5'
coverage run --include=shop.py shop.py
record old-one-file 'coverage report'
