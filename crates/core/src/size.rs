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

/// Parses a shape as people type it: `256,256`, `256x256`, `256 × 256` or `(256, 256)`.
pub fn parse_shape<T: std::str::FromStr>(text: &str) -> Result<Vec<T>> {
    let bare = text.trim().trim_start_matches(['(', '[']).trim_end_matches([')', ']']).trim_end();
    let lengths = bare.split_terminator([',', 'x', 'X', '×']).map(|length| length.trim().parse().ok());
    let shape = lengths.collect::<Option<Vec<T>>>().filter(|shape| !shape.is_empty());
    shape.ok_or_else(|| Error::invalid(format_args!("{text:?} is no shape; examples are 256,256 and 256x256")))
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

    #[test]
    fn shapes_as_people_type_them() {
        for text in ["4,16", "4x16", " 4 X 16 ", "4 × 16", "(4, 16)", "[4, 16,]"] {
            assert_eq!(parse_shape::<u64>(text).unwrap(), [4, 16], "{text}");
        }
        for text in ["", "4,,16", "4.5", "4 16", "-4"] {
            assert!(parse_shape::<u64>(text).is_err(), "{text}");
        }
    }
}
