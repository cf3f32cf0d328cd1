conda_install --no-deps cargo-nextest
mkdir src tests
cat >Cargo.toml <<'END'
[package]
name = "shop"
version = "0.1.0"
edition = "2021"
END
cat >src/lib.rs <<'END'
#[test]
fn adds() {}

#[test]
#[ignore]
fn later() {}
END
cat >tests/mixed.rs <<'END'
#[test]
fn sum() { assert_eq!(1 + 2, 4) }

mod cart {
    #[test]
    fn price() { panic!("no pears") }

    #[test]
    fn empty() {}
}
END

export RUST_BACKTRACE=0
version 'cargo nextest --version'
record passing 'cargo nextest run --lib'
record default 'cargo nextest run -j1'
record no-fail-fast 'cargo nextest run -j1 --no-fail-fast'
record colour 'cargo nextest run -j1 --no-fail-fast --color always'
record retries 'cargo nextest run -j1 --no-fail-fast --retries 1'
record final 'cargo nextest run -j1 --no-fail-fast --failure-output final --success-output final'
record uncaptured 'cargo nextest run --no-fail-fast --no-capture'
record filtered 'cargo nextest run adds'
record none 'cargo nextest run absent'
record with-cargo-test 'cargo nextest run --lib && cargo test --lib'
mkdir .config
printf '[profile.default]\nslow-timeout = { period = "300ms", terminate-after = 1 }\n' >.config/nextest.toml
cat >tests/odd.rs <<'END'
#[test] fn aborts() { std::process::abort() }
#[test] fn waits() { loop { std::thread::park() } }
#[test] fn flaky() { assert!(std::fs::create_dir("tried").is_err()) }
END
record odd 'cargo nextest run -j1 --no-fail-fast --retries 1 --test odd'
echo '#[test] fn lost() { absent() }' >tests/broken.rs
record unbuildable 'cargo nextest run'
