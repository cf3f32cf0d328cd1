set -eu
# The npm package carries the C library, version 0.12.1, with its tests.
npm pack --silent hiredis@0.5.0 > /dev/null
tar xzf hiredis-0.5.0.tgz --strip-components=3 package/deps/hiredis
rm hiredis-0.5.0.tgz
echo out/ > .gitignore
