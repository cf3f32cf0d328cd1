mkdir src tests
cat >Cargo.toml <<'END'
[package]
name = "shop"
version = "0.1.0"
edition = "2021"
END
cat >src/lib.rs <<'END'
/// ```
/// assert_eq!(shop::add(1, 1), 2);
/// ```
pub fn add(a: u32, b: u32) -> u32 { a + b }

#[test]
fn adds() { assert_eq!(add(1, 1), 2) }

#[test]
#[ignore = "later"]
fn later() {}
END
cat >tests/mixed.rs <<'END'
#[test]
fn sum() { assert_eq!(shop::add(1, 2), 4) }

mod cart {
    #[test]
    fn price() { panic!("no pears") }

    #[test]
    #[should_panic]
    fn empty() { panic!() }
}
END

export RUST_BACKTRACE=0
version 'cargo --version'
record passing 'cargo test --lib && cargo test --doc'
record default 'cargo test'
record no-fail-fast 'cargo test --no-fail-fast'
record colour 'TERM=xterm cargo test --no-fail-fast --color=always -- --color=always'
record quiet 'cargo test -q --no-fail-fast'
record merged 'cargo test --no-fail-fast 2>&1'
record filtered 'cargo test adds'
record skipped 'cargo test later'
record none 'cargo test absent'
for n in $(seq 0 59); do
    echo "#[test] fn small_$n() { assert!($n % 20 != 7, \"$n is unlucky\") }"
done >tests/large.rs
record large 'cargo test --test large'
echo '#[test] fn dies() { std::process::exit(0) }' >tests/dies.rs
record died 'cargo test --lib --test dies'
echo '#[test] fn waits() { loop { std::thread::park() } }' >tests/slow.rs
cargo test -q --no-run
record interrupted 'timeout -s INT 3 cargo test --lib --test slow'
echo '#[test] fn lost() { absent() }' >tests/broken.rs
record unbuildable 'cargo test'
rm tests/*
sed -i.old 's/add(1, 1), 2);/add(1, 1), 3);/' src/lib.rs
record doc-failure 'cargo test'
