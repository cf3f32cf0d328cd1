set -eu
npm pack --silent qs@6.5.3 > /dev/null
tar xzf qs-6.5.3.tgz --strip-components=1
rm qs-6.5.3.tgz
# Only what the tests load: the other development dependencies are large.
mkdir deps
npm install --silent --prefix deps --no-audit --no-fund --ignore-scripts \
    tape@4.17.0 iconv-lite@0.4.24 safer-buffer@2.1.2
mv deps/node_modules .
rm -r deps
echo node_modules/ > .gitignore
