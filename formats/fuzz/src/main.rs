//! `make fuzz` runs this under libFuzzer. `TARGET` names the target, and its seeds are written to the folder `CORPUS`.

#![no_main]

use std::{env, fs, sync::LazyLock};

use weir_fuzz::Target;

static TARGET: LazyLock<Target> =
    LazyLock::new(|| env::var("TARGET").ok().and_then(|name| Target::named(&name)).expect("TARGET names a target"));

libfuzzer_sys::fuzz_target!(
    init: {
        let corpus = env::var("CORPUS").expect("CORPUS names a folder");
        for (number, seed) in TARGET.seeds.iter().enumerate() {
            fs::write(format!("{corpus}/seed-{number}"), seed).expect("the corpus is writable");
        }
    },
    |input: &[u8]| (TARGET.check)(input)
);
