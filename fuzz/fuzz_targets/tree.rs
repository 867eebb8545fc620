#![no_main]

use icestitch_fuzz::{mutate, pq_invariants, repair};
use libfuzzer_sys::{fuzz_mutator, fuzz_target};

fuzz_target!(|data: &[u8]| {
    pq_invariants::tree(data);
});

fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    mutate(data, size, max_size, seed, repair::tree)
});
