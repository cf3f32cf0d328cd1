# shellcheck shell=sh
conda_install go-nocgo
export GOTOOLCHAIN=local GOPROXY=off CGO_ENABLED=0 GOMAXPROCS=2
mkdir cart broken
printf 'module shop\n\ngo 1.21\n' >go.mod
cat >fold_test.go <<'EOF'
package shop

import (
	"fmt"
	"testing"
)

var kept []int

func fold(b *testing.B, size int) {
	for i := 0; i < b.N; i++ {
		kept = make([]int, size)
	}
}

func BenchmarkSmall(b *testing.B) { fold(b, 4) }
func BenchmarkLarge(b *testing.B) { fold(b, 1000000) }

func BenchmarkCustom(b *testing.B) {
	b.SetBytes(800)
	fold(b, 100)
	b.ReportMetric(3.5, "probes/op")
}

func BenchmarkSizes(b *testing.B) {
	b.Run("size-10", func(b *testing.B) { fold(b, 10) })
	b.Run("size-1000", func(b *testing.B) { fold(b, 1000) })
}

func BenchmarkChatty(b *testing.B) {
	fmt.Println("rows:", b.N)
	b.Log("folding")
	fold(b, 4)
}

func BenchmarkWrong(b *testing.B) { b.Fatal("wrong sum") }
func BenchmarkPanic(b *testing.B) { fold(b, -1) }
EOF
sed 's/^package shop/package cart/' fold_test.go >cart/fold_test.go
printf 'package broken\n\nfunc Fold( {\n' >broken/fold.go
version 'go version'
record small 'go test -bench Small -benchtime 10ms'
record large 'go test -bench Large -benchtime 3x -benchmem'
record custom 'go test -bench Custom -benchtime 10ms -benchmem'
record count 'go test -bench Small -benchtime 10ms -count 3'
record sizes 'go test -v -bench Sizes -benchtime 10ms'
record sizes-one-cpu 'go test -bench Sizes -benchtime 10ms -cpu 1'
record cpus 'go test -bench Small -benchtime 10ms -cpu 1,2'
record packages 'go test -bench Small -benchtime 10ms . ./cart'
record chatty 'go test -bench Chatty -benchtime 10x'
record failed 'go test -bench "Small|Wrong" -benchtime 10ms'
record panic 'go test -trimpath -bench "Small|Panic" -benchtime 10ms'
record unbuildable 'go test -bench Small -benchtime 10ms . ./broken'
