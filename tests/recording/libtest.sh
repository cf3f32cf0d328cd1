# shellcheck shell=sh
need cargo cargo rust
mkdir src
cat >Cargo.toml <<'EOF'
[package]
name = "shop"
version = "0.1.0"
edition = "2021"
EOF
cat >src/lib.rs <<'EOF'
#![feature(test)]
#![cfg(test)]
extern crate test;
use test::{black_box, Bencher};

fn fold(size: u64) -> u64 {
    (0..size).map(black_box).sum()
}

#[test]
fn adds() {
    assert_eq!(fold(3), 3);
}

#[bench]
fn fold_small(b: &mut Bencher) {
    b.iter(|| fold(10));
}

#[bench]
fn fold_large(b: &mut Bencher) {
    b.bytes = 800_000;
    b.iter(|| fold(100_000));
}

#[bench]
fn broken(b: &mut Bencher) {
    b.iter(|| assert_eq!(fold(3), 0));
}
EOF
# `#[bench]` is otherwise only for nightly compilers.
export RUSTC_BOOTSTRAP=1
cargo bench -q --no-run
version 'rustc --version'
record small 'cargo bench small'
record several 'cargo bench -- --skip broken'
record colour 'TERM=xterm cargo bench --color always large -- --color always'
record failed 'cargo bench -- small broken'
