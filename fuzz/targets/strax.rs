//! strax stores in folders and in zip archives: metadata, chunks, reading by time and verifying.

#![no_main]

use hyperslab::{Node, TimeMode, verify};
use hyperslab_fuzz::{accepted, open_and_tour};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some(root @ Node::Array(store)) = &open_and_tour(input) else { return };
    if root.store_location().is_ok() {
        accepted(store.between(15_000..95_000, None, TimeMode::Touching));
        accepted(store.between(i64::MIN..i64::MAX, Some(&["time".to_owned()]), TimeMode::FullyContained));
        accepted(verify(root, None));
    }
});
