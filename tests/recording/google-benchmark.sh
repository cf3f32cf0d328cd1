# shellcheck shell=sh
need c++ g++ gcc
conda_install benchmark
cat >fold.cc <<'EOF'
#include <benchmark/benchmark.h>

static void Fold(benchmark::State& state) {
  for (auto _ : state)
    for (long i = 0; i < state.range(0); i++) benchmark::DoNotOptimize(i);
  state.SetComplexityN(state.range(0));
}
static void Counted(benchmark::State& state) {
  Fold(state);
  state.SetItemsProcessed(state.iterations());
  state.SetLabel("with a label");
}
static void Broken(benchmark::State& state) { state.SkipWithError("no input"); }
static void Skipped(benchmark::State& state) { state.SkipWithMessage("no device"); }
template <class A, class B> void Pair(benchmark::State& state) { Fold(state); }

BENCHMARK(Fold)->Name("Small")->Arg(100);
BENCHMARK(Fold)->Name("Large")->Arg(3000000)->Unit(benchmark::kMillisecond);
BENCHMARK(Fold)->Name("Growth")->Arg(64)->Arg(512)->Complexity();
BENCHMARK(Counted)->Arg(100);
BENCHMARK(Pair<int, long>)->Arg(100);
BENCHMARK(Broken);
BENCHMARK(Skipped);
BENCHMARK_MAIN();
EOF
c++ -O1 fold.cc -o fold -I"$installed/conda/include" -L"$installed/conda/lib" \
    -Wl,-rpath,"$installed/conda/lib" -lbenchmark -pthread
export BENCHMARK_MIN_TIME=0.01s
record small './fold --benchmark_filter=Small'
record large './fold --benchmark_filter=Large'
record colour './fold --benchmark_filter=Small --benchmark_color=true'
record several './fold --benchmark_filter="Growth|Counted|Pair"'
record repeated './fold --benchmark_filter=Small --benchmark_repetitions=3'
record aggregates './fold --benchmark_filter=Small --benchmark_repetitions=3 --benchmark_report_aggregates_only'
record json './fold --benchmark_filter="Large|Growth" --benchmark_format=json'
record json-repeated './fold --benchmark_filter=Small --benchmark_repetitions=3 --benchmark_format=json'
record failed './fold --benchmark_filter="Small|Broken"'
record skipped './fold --benchmark_filter="Small|Skipped"'
record json-failed './fold --benchmark_filter="Small|Broken" --benchmark_format=json'
