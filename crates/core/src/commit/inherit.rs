//! What a replacement takes over from the original: owner, group, permissions, and members that are not rewritten.

use std::fs::{self, File, Metadata};
use std::io;
use std::path::Path;

use super::{Probe, Step};

/// Gives `path` the permissions of `original`, and its group and owner as far as this user may.
pub(super) fn access(path: &Path, original: &Metadata) -> io::Result<()> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, chown};
        let _ = chown(path, Some(original.uid()), Some(original.gid()))
            .or_else(|_| chown(path, None, Some(original.gid())));
    }
    if fs::metadata(path)?.permissions() == original.permissions() {
        return Ok(());
    }
    fs::set_permissions(path, original.permissions())
}

/// Makes `to` what `from` is, without changing `from`: by hard links where the file system has them.
pub(super) fn member(from: &Path, to: &Path, probe: &Probe) -> io::Result<()> {
    let original = fs::symlink_metadata(from)?;
    if original.is_dir() {
        probe.create_folder(to)?;
        for entry in fs::read_dir(from)? {
            let name = entry?.file_name();
            member(&from.join(&name), &to.join(&name), probe)?;
        }
        return access(to, &original).and_then(|()| probe.sync_folder(to));
    }
    probe.ask(Step::Create)?;
    #[cfg(unix)]
    if original.is_symlink() {
        return std::os::unix::fs::symlink(fs::read_link(from)?, to);
    }
    match fs::hard_link(from, to) {
        Err(_) if original.is_file() => {
            let mut copy = File::create_new(to)?;
            io::copy(&mut File::open(from)?, &mut copy)?;
            access(to, &original).and_then(|()| probe.sync(&copy))
        }
        result => result,
    }
}
