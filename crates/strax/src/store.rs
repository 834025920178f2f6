//! Opening a store, and reading it by row as an array.

use std::path::Path;
use std::sync::OnceLock;

use futures::future::{BoxFuture, FutureExt, ready, try_join_all};
use hyperslab_core::limits::check_expansion;
use hyperslab_core::model::{
    ArrayInfo, ArrayNode, Attribute, Attributes, Conversion, Encoded, Indices, Piece, Selection, Source,
};
use hyperslab_core::storage::Location;
use hyperslab_core::{Error, ErrorKind, Result, ResultExt, commit};

use crate::files::{File, Files};
use crate::metadata::{Chunk, Metadata};
use crate::name::{METADATA, StoreName, UNFINISHED};
use crate::{Archive, Compressor, is_store_name};

/// A strax store: a 1-D array of rows, whose attributes are its metadata.
pub struct Store {
    pub(crate) location: Location,
    /// Of its folder.
    pub(crate) name: String,
    pub(crate) metadata_file: String,
    pub(crate) metadata: Metadata,
    files: Files,
    /// By chunk. A file is opened once, so that the engine's cache knows it again.
    opened: Vec<OnceLock<File>>,
    info: ArrayInfo,
}

impl Store {
    /// The store in the folder `location`, or at `ARCHIVE.zip/NAME`. `None` if there is none.
    pub async fn open(location: &Location) -> Result<Option<Self>> {
        if let Some(parent) = location.parent().filter(|parent| parent.file_name().to_lowercase().ends_with(".zip"))
            && let Ok(object) = parent.open().await
            && let Some(archive) = Archive::open(&parent, &object).await?
        {
            return archive.store(&location.file_name()).await;
        }
        Self::among(location.clone(), Files::Folder(location.clone())).await
    }

    pub(crate) async fn among(location: Location, files: Files) -> Result<Option<Self>> {
        let name = folder_name(&location);
        let Some((metadata_file, file)) = find_metadata(&name, &files).await? else { return Ok(None) };
        let text = file.read_text().await.at(&metadata_file)?;
        if !(is_store_name(&name) || Metadata::is_meant(&text)) {
            return Ok(None);
        }
        Self::new(location, name, metadata_file, &text, files).map(Some)
    }

    /// The store whose metadata is `text`.
    pub(crate) fn new(
        location: Location,
        name: String,
        metadata_file: String,
        text: &str,
        files: Files,
    ) -> Result<Self> {
        let metadata = Metadata::parse(text, metadata_file.trim_end_matches(METADATA)).at(&metadata_file)?;
        let info = ArrayInfo { dtype: Ok(metadata.dtype.clone()), shape: Some(vec![metadata.rows()]), chunks: None };
        let opened = metadata.chunks.iter().map(|_| OnceLock::new()).collect();
        Ok(Self { location, name, metadata_file, metadata, files, opened, info })
    }

    /// Where it lies.
    pub fn location(&self) -> &Location {
        &self.location
    }

    /// How its chunk files are compressed.
    pub fn compressor(&self) -> Compressor {
        self.metadata.compressor
    }

    /// The number of its chunks, empty ones included.
    pub fn chunk_count(&self) -> usize {
        self.metadata.chunks.len()
    }

    /// The local path that holds its rows, if there is one.
    pub(crate) fn local_folder(&self) -> Option<&Path> {
        self.location.local_path().filter(|_| !matches!(self.files, Files::Memory(_)))
    }

    pub(crate) fn row_len(&self) -> usize {
        self.metadata.dtype.size()
    }

    /// The decoded length of all rows.
    pub(crate) fn len(&self) -> u64 {
        self.metadata.rows() * self.row_len() as u64
    }

    /// Fails if rows may be missing. Such a store shows its metadata, and gives no rows.
    pub(crate) fn check_whole(&self) -> Result<()> {
        if self.name.ends_with(UNFINISHED) {
            return Err(Error::corrupt(format_args!("it is unfinished: its name ends in {UNFINISHED}")));
        }
        self.metadata.flaw.clone().map_or(Ok(()), Err)
    }

    /// The file of a chunk that has rows.
    pub(crate) async fn file(&self, position: usize) -> Result<&File> {
        if let Some(file) = self.opened[position].get() {
            return Ok(file);
        }
        let Chunk { number, file: name, file_len, len, .. } = &self.metadata.chunks[position];
        let file = self.files.open(name).await.map_err(|error| match error.kind() {
            ErrorKind::NotFound => Error::new(error.kind(), format_args!("chunk {number} is missing: no file {name}")),
            _ => error,
        })?;
        if let File::Whole(object) = &file
            && let Some(contents) = self.location.fixed_contents().await?
        {
            contents.check(name, Some(object))?;
        }
        if let Some(stated) = file_len.filter(|stated| *stated != file.len()) {
            let cause = format_args!("it has {} bytes, but its filesize in the metadata is {stated}", file.len());
            return Err(Error::corrupt(cause).at(name));
        }
        check_expansion(file.len(), *len).at(name)?;
        Ok(self.opened[position].get_or_init(|| file))
    }

    pub(crate) async fn encoded(&self, position: usize) -> Result<Encoded> {
        Ok(self.file(position).await?.to_chunk(self.compressor(), self.metadata.chunks[position].len))
    }

    /// The positions of the chunks that have rows.
    pub(crate) fn filled(&self) -> Vec<usize> {
        (0..self.chunk_count()).filter(|position| self.metadata.chunks[*position].rows > 0).collect()
    }

    /// Opens the files of these chunks side by side, and returns their total length.
    pub(crate) fn open_files(&self, positions: &[usize]) -> Result<u64> {
        let files =
            self.location.context().wait(try_join_all(positions.iter().map(|position| self.file(*position))))?;
        Ok(files.iter().fold(0, |sum, file| sum.saturating_add(file.len())))
    }
}

/// A link such as `latest` stands for the store that it leads to.
fn folder_name(location: &Location) -> String {
    let typed = location.file_name();
    let target = location.local_path().filter(|_| !is_store_name(&typed)).and_then(|path| commit::resolve(path).ok());
    target.and_then(|path| Some(path.file_name()?.to_str()?.to_owned())).unwrap_or(typed)
}

/// Asks for strax's own two names first, because a web server cannot list a folder.
async fn find_metadata(folder_name: &str, files: &Files) -> Result<Option<(String, File)>> {
    let prefixes = StoreName::parse(folder_name).map_or_else(Vec::new, |name| name.prefixes());
    for name in prefixes.into_iter().chain([String::new()]).map(|prefix| prefix + METADATA) {
        match files.open(&name).await {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            file => return Ok(Some((name, file?))),
        }
    }
    // A renamed folder has one `TYPE-HASH-metadata.json`. The `RUN-metadata.json` beside stores has one hyphen.
    let mut names = files.names().await;
    names.retain(|name| name.ends_with(&format!("-{METADATA}")) && StoreName::parse(name).is_some());
    names.retain(|name| !name.starts_with('.'));
    let [name] = &names[..] else { return Ok(None) };
    Ok(Some((name.clone(), files.open(name).await?)))
}

impl ArrayNode for Store {
    fn info(&self) -> &ArrayInfo {
        &self.info
    }

    fn pieces<'a>(&'a self, selection: &'a Selection) -> BoxFuture<'a, Result<Vec<Piece>>> {
        let (chunks, rows) = (&self.metadata.chunks, &selection.axes[0]);
        let end = |chunk: &Chunk| chunk.first_row + chunk.rows;
        let holder = move |n: u64| (n < rows.len()).then(|| chunks.partition_point(|chunk| end(chunk) <= rows.get(n)));
        let holders = std::iter::successors(holder(0), move |before| holder(rows.count_below(end(&chunks[*before]))));
        let piece = move |position: usize| async move {
            let (chunk, source) = (&chunks[position], Source::Encoded(self.encoded(position).await?));
            let region = (&[chunk.first_row][..], &[chunk.rows][..]);
            Ok::<_, Error>(selection.piece(region, &[self.row_len() as u64], source, 0, Conversion::None))
        };
        async move {
            self.check_whole()?;
            Ok(try_join_all(holders.map(piece)).await?.into_iter().flatten().collect())
        }
        .boxed()
    }

    fn seams(&self, _axis: usize) -> Indices {
        self.metadata.chunks.iter().filter(|chunk| chunk.rows > 0).map(|chunk| chunk.first_row).skip(1).collect()
    }

    /// An archive is one file, whose version is known since it was opened.
    fn open_references(&self) -> BoxFuture<'_, ()> {
        match &self.files {
            Files::Folder(folder) => folder.fix_contents(self.chunk_count() as u64).boxed(),
            _ => ready(()).boxed(),
        }
    }

    fn attributes(&self) -> BoxFuture<'_, Result<Attributes>> {
        let members = self.metadata.members.0.iter();
        ready(Ok(members.map(|(key, text)| (key.clone(), Ok(Attribute::Json(text.clone())))).collect())).boxed()
    }

    fn notes(&self) -> Vec<String> {
        self.check_whole()
            .err()
            .map(|flaw| format!("{}: its rows cannot be read: {flaw}", self.location))
            .into_iter()
            .collect()
    }
}
