set -eu
mkdir -p out
cd out
cc -O2 -w -c ../hiredis.c ../read.c ../sds.c
cc -w -c ../net.c
cc -std=c99 -w -I.. -o check ../harness/check.c hiredis.o read.o sds.o net.o
cc -O1 -I.. -o bench ../harness/bench.c hiredis.o read.o sds.o net.o
