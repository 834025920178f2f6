//! The names of a store's folder and files.

/// What strax adds to a folder's name until it has finished writing.
pub(crate) const UNFINISHED: &str = "_temp";
/// The whole name in old stores, and the end of it in newer ones.
pub(crate) const METADATA: &str = "metadata.json";

/// The parts of `RUN-TYPE-HASH`.
pub(crate) struct StoreName<'a> {
    pub run: &'a str,
    pub data_type: &'a str,
    pub hash: &'a str,
}

impl<'a> StoreName<'a> {
    pub(crate) fn parse(name: &'a str) -> Option<Self> {
        match name.strip_suffix(UNFINISHED).unwrap_or(name).split('-').collect::<Vec<_>>()[..] {
            [run, data_type, hash] if ![run, data_type, hash].contains(&"") => Some(Self { run, data_type, hash }),
            _ => None,
        }
    }

    /// How the names of its files may start. strax drops every `_temp` there, even that in `peak_templates`, and looks
    /// only for such names.
    pub(crate) fn prefixes(&self) -> Vec<String> {
        let plain = format!("{}-{}-", self.data_type, self.hash);
        let mut prefixes = vec![plain.replace(UNFINISHED, ""), plain];
        prefixes.dedup();
        prefixes
    }
}

/// Whether `name` has the form `RUN-TYPE-HASH` with a hash like strax's: ten letters and digits, or forty in 2018.
pub fn is_store_name(name: &str) -> bool {
    let is_hash =
        |hash: &str| matches!(hash.len(), 10 | 40) && hash.bytes().all(|letter| letter.is_ascii_alphanumeric());
    StoreName::parse(name).is_some_and(|name| is_hash(name.hash))
}

pub(crate) fn chunk_file(prefix: &str, number: u64) -> String {
    format!("{prefix}{number:06}")
}

/// Whether a file of this name is the metadata or a chunk of a store with that prefix, new or old.
pub(crate) fn is_store_file(prefix: &str, name: &str) -> bool {
    let rest = name.strip_prefix(prefix).unwrap_or(name);
    rest == METADATA || (rest.len() >= 6 && rest.bytes().all(|letter| letter.is_ascii_digit()))
}
