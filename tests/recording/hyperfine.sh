# shellcheck shell=sh
conda_install hyperfine
version 'hyperfine --version'
record micro 'hyperfine -N --runs 5 true'
record milli 'hyperfine --runs 3 "sleep 0.04"'
record seconds 'hyperfine --runs 2 "sleep 1.1"'
record colour 'hyperfine --style color --runs 3 "sleep 0.04"'
record one-run 'hyperfine --runs 1 "sleep 0.04"'
record several 'hyperfine --runs 3 -n short "sleep 0.01" -n "long one" "sleep 0.03"'
record json 'hyperfine --runs 3 --style none --export-json out.json "sleep 0.01" "sleep 0.03" && cat out.json'
record both 'hyperfine --runs 3 --export-json - "sleep 0.02"'
record failed 'hyperfine --runs 2 "sleep 0.01" false'
record ignored-failure 'hyperfine -N --runs 2 -i false'
record ignored-failure-json 'hyperfine -N --runs 2 -i --style none --export-json out.json false 2>/dev/null && cat out.json'
