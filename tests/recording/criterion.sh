# shellcheck shell=sh
need cargo cargo rust
mkdir .cargo benches src
# Debian's copies of the crates, so that this works without crates.io.
ls -d /usr/share/cargo/registry/criterion-[0-9]* >/dev/null 2>&1 ||
    install_package librust-criterion-dev
cat >.cargo/config.toml <<'EOF'
[source.crates-io]
replace-with = "debian"

[source.debian]
directory = "/usr/share/cargo/registry"
EOF
cat >Cargo.toml <<'EOF'
[package]
name = "shop"
version = "0.1.0"
edition = "2021"

[dependencies]
criterion = "*"

[[bench]]
name = "fold"
harness = false

[profile.bench]
opt-level = 0
EOF
: >src/lib.rs
cat >benches/fold.rs <<'EOF'
use criterion::{black_box, criterion_group, criterion_main, Criterion, Throughput};
use std::time::Duration;

fn fold(size: u64) -> u64 {
    (0..black_box(size)).sum()
}

fn all(c: &mut Criterion) {
    c.bench_function("small", |b| b.iter(|| fold(10)));
    c.bench_function("large", |b| b.iter(|| fold(300_000)));
    c.bench_function("a name too long to share its line", |b| b.iter(|| fold(1000)));
    let mut group = c.benchmark_group("bytes");
    group.throughput(Throughput::Bytes(8000));
    group.bench_function("1000", |b| b.iter(|| fold(1000)));
    group.finish();
    c.bench_function("broken", |b| b.iter(|| assert_eq!(fold(3), 0)));
}

criterion_group! {
    name = benches;
    config = Criterion::default()
        .without_plots()
        .sample_size(10)
        .nresamples(2000)
        .warm_up_time(Duration::from_millis(20))
        .measurement_time(Duration::from_millis(200));
    targets = all
}
criterion_main!(benches);
EOF
export CARGO_TARGET_DIR="$installed/target" CRITERION_HOME="$project/criterion"
rm -rf "$CARGO_TARGET_DIR/criterion"
cargo bench -q --no-run
version 'cargo tree --depth 1'
record small 'cargo bench -q -- small'
record large 'cargo bench -q --bench fold -- large'
record colour 'cargo bench -q --bench fold -- small --color always'
record several 'cargo bench -q --bench fold -- "long|bytes"'
record changed 'cargo bench -q --bench fold -- "long|bytes" 2>&1'
record verbose 'cargo bench -q --bench fold -- small --verbose'
record bencher 'cargo bench -q --bench fold -- "small|long" --output-format bencher'
record failed 'cargo bench -q --bench fold -- "small|broken" 2>&1'
