conda_install go-nocgo
export CGO_ENABLED=0 GOTOOLCHAIN=local GOFLAGS=-trimpath
printf 'module shop\n\ngo 1.19\n' >go.mod

sample() {
    mkdir "$1"
    { printf 'package %s\n\nimport "testing"\n\n' "$1" && cat; } >"$1/$1_test.go"
}
sample good <<'END'
func TestAdds(t *testing.T)  {}
func TestJoins(t *testing.T) {}
func BenchmarkAdds(b *testing.B) {}
END
sample mixed <<'END'
func TestSum(t *testing.T)   { t.Errorf("got %d, want 4", 1+2) }
func TestLater(t *testing.T) { t.Skip("later") }
func TestCart(t *testing.T) {
	t.Run("empty", func(t *testing.T) { t.Parallel(); t.Log("all is well") })
	t.Run("price", func(t *testing.T) { t.Parallel(); t.Fatal("no pears") })
}
END
for n in $(seq 0 59); do
    echo "func TestSmall$n(t *testing.T) { if $n%20 == 7 { t.Error(\"$n is unlucky\") } }"
done | sample large
echo 'func TestOne(t *testing.T) { t.Skip() }' | sample skipped
echo 'func TestLost(t *testing.T) { absent() }' | sample broken
sample panics <<'END'
func TestFirst(t *testing.T) {}
func TestPanics(t *testing.T) { panic("no database") }
func TestLost(t *testing.T) {}
END
echo 'func TestWaits(t *testing.T) { for {} }' | sample slow
mkdir bare
echo 'package bare' >bare/bare.go

version 'go version'
for style in plain verbose json; do
    case $style in
    plain) run='go test' ;;
    verbose) run='go test -v' ;;
    json) run='go test -json' ;;
    esac
    record $style-passing "$run ./good ./bare"
    record $style "$run ./good ./mixed"
    record $style-skipped "$run ./skipped"
    record $style-unbuildable "$run ./good ./broken"
    record $style-panic "$run ./panics"
    record $style-none "$run -run Absent ./good ./bare"
    record $style-interrupted "timeout -s INT 6 $run ./good ./slow"
done
record verbose-large 'go test -v ./large'
record verbose-twice 'go test -v -count=2 ./mixed'
record plain-cover 'go test -cover ./good ./bare'
record plain-here 'cd mixed && go test'
record bench 'go test -run NONE -bench . -benchtime 1x ./good | grep -v ^cpu:'
