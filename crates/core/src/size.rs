//! Sizes in bytes, as people type them.

use bytesize::ByteSize;

use crate::{Error, Result};

/// Parses `20MB`, `1.5 gb`, `1GiB` or a plain number of bytes, which may be `2e7`. MB is 10^6, and MiB 2^20.
pub fn parse_size(text: &str) -> Result<u64> {
    let plain = text.trim().replace('_', "");
    let size = plain.parse::<ByteSize>().map(|size| size.0).or_else(|_| plain.parse::<f64>().map(|size| size as u64));
    size.ok().filter(|size| (1..=i64::MAX as u64).contains(size)).ok_or_else(|| {
        Error::invalid(format_args!("{text:?} is not a size; examples are 20MB, 1.5GB, 512MiB and a number of bytes"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_sizes_as_people_type_them() {
        for text in ["20MB", " 20 mb ", "20M", "0.02GB", "20000000", "20_000_000", "2e7", "20000000.0"] {
            assert_eq!(parse_size(text).unwrap(), 20_000_000, "{text}");
        }
        assert_eq!(parse_size("1GiB").unwrap(), 1 << 30);
        for text in ["", "0", "-5MB", "-5", "MB", "20 parsecs", "1,5GB", "nan", "inf", "99999999999999999999999GB"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }
}
