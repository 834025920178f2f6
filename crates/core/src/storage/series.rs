//! Thousands of small local files, end to end, as one object.
//!
//! An object and a piece for each would cost a third as much as reading them. Here a file costs its address and its
//! version, and one read can span several.

use std::fs::{self, File};
use std::ops::Range;
use std::path::Path;

use super::local::{self, Stamp};
use super::{Backend, Disk, Location, Object, file_pool, versions};
use crate::{Error, Result, ResultExt};

const FEWEST_FILES: usize = 1024;
/// Each read opens its files anew, so a file should not take many.
const LONGEST_FILE: u64 = 1 << 20;
/// How much of a file its test sees.
const START_LEN: usize = 64;

/// Given the number of a file and its first bytes, whenever it is read.
type Test = Box<dyn Fn(usize, &[u8]) -> Result<()> + Send + Sync>;

/// One version of each of some files.
pub struct Series {
    files: Vec<Location>,
    stamps: Vec<Stamp>,
    /// The byte after each file.
    ends: Vec<u64>,
    test: Option<Test>,
}

impl Series {
    /// `None` unless these are very many regular files on a disk, all small and none empty.
    pub fn open(files: &[Location]) -> Result<Option<Self>> {
        let stamp = |file: &Location| {
            let metadata = fs::metadata(file.local_path()?).ok()?;
            (metadata.is_file() && (1..=LONGEST_FILE).contains(&metadata.len())).then(|| Stamp::of(&metadata))
        };
        if files.len() < FEWEST_FILES || stamp(&files[0]).is_none() {
            return Ok(None);
        }
        let (context, groups) = (files[0].context(), files.chunks(64).collect::<Vec<_>>());
        let found = context.map_parallel(&groups, |group| Ok(group.iter().map(stamp).collect::<Option<Vec<_>>>()))?;
        let Some(stamps) = found.into_iter().collect::<Option<Vec<_>>>().map(|all| all.concat()) else {
            return Ok(None);
        };
        let mut ends = Vec::with_capacity(files.len());
        for (file, stamp) in files.iter().zip(&stamps) {
            context.announce_file(path(file), stamp.len()).at(file)?;
            ends.push(ends.last().unwrap_or(&0) + stamp.len());
        }
        Ok(Some(Self { files: files.to_vec(), stamps, ends, test: None }))
    }

    /// The length of each file.
    pub fn lens(&self) -> impl Iterator<Item = u64> {
        self.stamps.iter().map(Stamp::len)
    }

    /// Has `test` look at the number and the first 64 bytes of each file whenever that is read.
    pub fn expecting(self, test: impl Fn(usize, &[u8]) -> Result<()> + Send + Sync + 'static) -> Self {
        Self { test: Some(Box::new(test)), ..self }
    }

    /// It has no name of its own: each of its errors names the file.
    pub fn into_object(self) -> Object {
        let (context, len) = (self.files[0].context().clone(), self.ends[self.ends.len() - 1]);
        let object = Object::new(String::new(), len, Backend::Disk(Box::new(self)), &context);
        if let Some(versions) = context.versions() {
            versions.note_series(&object);
        }
        object
    }

    /// The number of each file that holds part of `range`, and the range of that part within the file.
    fn parts(&self, range: Range<u64>) -> impl Iterator<Item = (usize, Range<u64>)> {
        let numbers = self.ends.partition_point(|end| *end <= range.start)..self.ends.len();
        numbers.map_while(move |number| {
            let (start, end) = (self.ends[number] - self.stamps[number].len(), self.ends[number]);
            (start < range.end).then(|| (number, range.start.max(start) - start..range.end.min(end) - start))
        })
    }

    fn read_part(&self, number: usize, file: &File, offset: u64, buffer: &mut [u8]) -> Result<()> {
        let (stamp, mut own) = (&self.stamps[number], [0; START_LEN]);
        let mut start = &mut own[..START_LEN.min(stamp.len() as usize)];
        let mut read = local::read_exact_at(file, offset, buffer);
        if offset == 0 && buffer.len() >= start.len() {
            start = &mut buffer[..start.len()];
        } else if self.test.is_some() {
            read = read.and_then(|()| local::read_exact_at(file, 0, start));
        }
        stamp.check(file).and(read.map_err(Error::from))?;
        self.test.as_ref().map_or(Ok(()), |test| test(number, start))
    }
}

fn path(file: &Location) -> &Path {
    file.local_path().unwrap_or(Path::new(""))
}

impl Disk for Series {
    fn read_at(&self, offset: u64, mut buffer: &mut [u8]) -> Result<()> {
        for (number, part) in self.parts(offset..offset + buffer.len() as u64) {
            let (file, output);
            (file, (output, buffer)) = (&self.files[number], buffer.split_at_mut((part.end - part.start) as usize));
            file_pool::use_once(path(file), |opened| self.read_part(number, opened, part.start, output)).at(file)?;
        }
        Ok(())
    }

    /// Each read has checked its own files.
    fn check_unchanged(&self) -> Result<()> {
        Ok(())
    }

    fn announce(&self, range: Range<u64>) {
        for (number, part) in self.parts(range) {
            let _ = file_pool::use_once(path(&self.files[number]), |file| {
                local::announce(file, part);
                Ok(())
            });
        }
    }

    fn version(&self) -> Option<String> {
        let all = self.files.iter().zip(&self.stamps).map(|(file, stamp)| stamp.describe(path(file)));
        all.collect::<Option<Vec<_>>>().map(|all| versions::hash(all).to_string())
    }
}
