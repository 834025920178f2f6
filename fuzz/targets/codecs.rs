//! Every decoder, on its own and in HDF5's filter pipelines.
//!
//! The input is a byte that picks the decoder, two bytes of decoded length, a byte that counts the bytes of a filter
//! pipeline message, that message, and the stored bytes.

#![no_main]

use std::cell::RefCell;
use std::sync::Arc;

use bytes::Bytes;
use hyperslab_core::codec::{self, Blosc, Bzip2, Chain, Codec, Deflate, Lz4Frame, Zstd};
use hyperslab_core::model::Encoded;
use hyperslab_fuzz::{Fenced, accepted, begin, object};

const ROOM: usize = 64 << 10;

thread_local! {
    static BUFFERS: RefCell<[Fenced; 2]> = RefCell::new([Fenced::new(ROOM), Fenced::new(ROOM)]);
}

fn chain(choice: u8, message: &[u8]) -> Option<Chain> {
    let codec: Arc<dyn Codec> = match choice % 16 {
        0 => Arc::new(Deflate::Zlib),
        1 => Arc::new(Deflate::Gzip),
        2 => Arc::new(Deflate::Raw),
        3 => Arc::new(Zstd),
        4 => Arc::new(Lz4Frame),
        5 => Arc::new(Bzip2),
        6 => Arc::new(Blosc),
        _ => return accepted(hyperslab_hdf5::codecs_of(message)),
    };
    Some(Arc::new([codec]))
}

fn decode(input: &[u8], [from, to]: &mut [Fenced; 2]) -> Option<()> {
    let (context, (&[choice, low, high, message_len], rest)) = (begin().context, input.split_first_chunk()?);
    let (message, stored) = rest.split_at_checked(message_len.into()).filter(|_| rest.len() <= ROOM)?;
    let len = u16::from_le_bytes([low, high]).into();
    let codecs = chain(choice, message)?;
    let (from, to) = (from.slice(stored.len(), choice >= 128), to.slice(len, choice >= 128));
    from.copy_from_slice(stored);
    to.fill(0);
    let whole = accepted(codec::decode(&codecs, from, to, &mut Default::default())).map(|()| to.to_vec());
    if let Some(whole) = &whole {
        to.fill(0xff);
        codec::decode(&codecs, from, to, &mut Default::default()).unwrap();
        assert!(to == whole, "{codecs:?} leaves some of its output as it was");
    }

    let object = object("chunk", Bytes::copy_from_slice(stored), false, &context);
    let chunk = Encoded { range: 0..object.len(), object, codecs, decoded_len: len as u64 };
    let mut reader = accepted(chunk.can_stream().then(|| chunk.reader())?)?;
    to.chunks_mut(1000).try_for_each(|part| accepted(reader.fill(part)))?;
    accepted(reader.finish())?;
    assert!(*to == whole?, "{:?} streams other bytes than it decodes", chunk.codecs);
    Some(())
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    BUFFERS.with_borrow_mut(|buffers| decode(input, buffers));
});
