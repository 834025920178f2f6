//! A server that ignores `Range` can only send a whole object, so that is kept in a temporary file and sent once.

use std::io::Write;

use hyperslab_core::storage::Disk;
use hyperslab_core::{Result, ResultExt};
use memmap2::Mmap;
use reqwest::Response;

use crate::exchange::{Exchange, Try};

const PLACE: &str = "the server ignores ranges, so the object is copied to the temporary folder";

/// The file has no name, and a map holds no descriptor, so any number can be open and none is left behind.
struct Spool(Mmap);

/// The length and the content of a body.
pub(crate) async fn download(exchange: &mut Exchange<'_>, mut response: Response) -> Try<(u64, Box<dyn Disk>)> {
    let mut file = tempfile::tempfile().at(PLACE)?;
    while let Some(part) = exchange.receive(&mut response).await? {
        tokio::task::block_in_place(|| file.write_all(&part)).at(PLACE)?;
        exchange.extend_deadline();
    }
    // SAFETY: no other process can open the file, and this one writes to it no more.
    let map = unsafe { Mmap::map(&file) }.at(PLACE)?;
    Ok((map.len() as u64, Box::new(Spool(map))))
}

impl Disk for Spool {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        buffer.copy_from_slice(&self.0[offset as usize..][..buffer.len()]);
        Ok(())
    }

    fn check_unchanged(&self) -> Result<()> {
        Ok(())
    }
}
