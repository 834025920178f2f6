//! The compressors give the same bytes whole and as a stream, and refuse data of the wrong length.

use std::sync::Arc;

use hyperslab_core::codec::{Blosc, BloscEncoder, Bzip2, Codec, Encoder, Lz4Frame, Zstd, ZstdEncoder};
use hyperslab_core::model::Encoded;
use hyperslab_core::storage::Location;
use hyperslab_core::{Context, Result};

fn streamed(codec: &Arc<dyn Codec>, stored: &[u8], len: usize) -> Result<Vec<u8>> {
    let (file, context) = (tempfile::NamedTempFile::new()?, Context::default());
    std::fs::write(&file, stored)?;
    let object = context.wait(Location::local(&file, &context)?.open())?;
    let chunk = Encoded { range: 0..object.len(), object, codecs: [codec.clone()].into(), decoded_len: len as u64 };
    let (mut reader, mut output) = (chunk.reader()?, vec![0; len]);
    output.chunks_mut(70_001).try_for_each(|part| reader.fill(part))?;
    reader.finish().map(|()| output)
}

fn whole(codec: &Arc<dyn Codec>, stored: &[u8], len: usize) -> Result<Vec<u8>> {
    let mut output = vec![0; len];
    hyperslab_core::codec::decode(std::slice::from_ref(codec), stored, &mut output, &mut Default::default())?;
    Ok(output)
}

fn check(codec: impl Codec + 'static, stored: &[u8], expected: &[u8]) {
    let (codec, len): (Arc<dyn Codec>, _) = (Arc::new(codec), expected.len());
    for decode in [whole, streamed] {
        assert!(decode(&codec, &stored[..stored.len() - 1], len).is_err(), "{codec:?}");
        assert!(decode(&codec, stored, len - 1).is_err(), "{codec:?}");
        assert!(decode(&codec, stored, len + 1).is_err(), "{codec:?}");
        assert!(decode(&codec, stored, len).unwrap() == expected, "{codec:?}");
    }
}

#[test]
fn encoded_bytes_come_back() {
    for len in [5, 600_003] {
        let bytes: Vec<u8> = (0..len).map(|n: u64| (n * n / 9973 % 23) as u8).collect();
        let encoded = |encoder: &dyn Encoder| {
            let mut stored = vec![1];
            encoder.encode(&bytes, &mut stored).map(|()| stored).unwrap()
        };
        check(Zstd, &encoded(&ZstdEncoder { level: 3, checksum: true }), &bytes);
        check(Bzip2, &encoded(&Bzip2), &bytes);
        for (inner, level) in [(c"blosclz", 9), (c"lz4", 5), (c"zstd", 1), (c"zlib", 1), (c"lz4", 0)] {
            check(Blosc, &encoded(&BloscEncoder { inner, level, shuffle_width: 4, block_len: 1 << 15 }), &bytes);
        }
    }
}

#[test]
fn reads_an_lz4_frame() {
    check(Lz4Frame, b"\x04\x22\x4d\x18\x60\x40\x82\x05\0\0\x80hello\0\0\0\0", b"hello");
}

#[test]
fn blosc_blocks_may_lie_in_any_order() {
    let header = b"\x02\x01\x10\x01\x04\0\0\0\x02\0\0\0\x24\0\0\0";
    check(Blosc, &[&header[..], b"\x1e\0\0\0\x18\0\0\0", b"\x02\0\0\0cd", b"\x02\0\0\0ab"].concat(), b"abcd");
}
