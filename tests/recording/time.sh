# shellcheck shell=sh
[ -x /usr/bin/time ] || install_package time gnu-time
need zsh zsh zsh
need ksh ksh ksh93
need mksh mksh mksh
need busybox busybox busybox
version 'env time --version | head -1; bash --version | head -1; zsh --version'
record bash 'time sleep 0.05'
record bash-long 'time sleep 1.2'
record bash-posix 'time -p sleep 0.05'
record gnu 'env time sleep 0.05'
record gnu-long 'env time sleep 1.2'
record gnu-verbose 'env time -v sleep 0.05'
record gnu-posix 'env time -p sleep 0.05'
record gnu-unfinished-line 'env time sh -c "printf working... >&2; sleep 0.05"'
record gnu-failed 'env time false'
record zsh 'zsh -c "time sleep 0.05; :"'
record zsh-pipeline 'zsh -c "time sleep 0.05 | sleep 0.1; :"'
record ksh 'ksh -c "time sleep 0.05"'
record mksh 'mksh -c "time sleep 0.05"'
record busybox 'busybox time sleep 0.05'
