//! Text that users type, that lies in their settings, or that servers send. The first byte says which. No request is
//! ever made.

#![no_main]

use std::path::PathBuf;
use std::sync::LazyLock;
use std::{env, fs};

use hyperslab::{Compressor, DataType, Decoding, Filter, Group, Index, OpenOptions, RawLayout};
use hyperslab::{parse_shape, parse_size, without_secrets};
use hyperslab_core::model::Literal;
use hyperslab_fuzz::{Folder, accepted, begin};
use tempfile::TempDir;

static SETTINGS: LazyLock<TempDir> = LazyLock::new(|| TempDir::new().unwrap());

fn settings_file() -> PathBuf {
    SETTINGS.path().join("settings")
}

/// A group with the arrays `cube` and `time`, the second in these units.
fn group(options: &OpenOptions, units: &str) -> Option<Group> {
    let array = |name, shape| {
        format!(
            "\n--file a/{name}/.zarray\n{{\"zarr_format\":2,\"shape\":{shape},\"chunks\":{shape},\"dtype\":\"<i2\",\
             \"order\":\"C\",\"fill_value\":7,\"compressor\":null,\"filters\":null}}"
        )
    };
    let (cube, time) = (array("cube", "[3,4,5]"), array("time", "[2]"));
    let files = format!(
        "a\n--file a/.zgroup\n{{\"zarr_format\":2}}{cube}{time}\n--file a/time/0\n0123\n--file a/time/.zattrs\n\
         {{\"units\":{units:?}}}"
    );
    accepted(options.open_location(Folder::unpack(files.as_bytes(), &options.context)?))?.into_group().ok()
}

fn describe_type(text: &str) -> Option<()> {
    let literal = accepted(Literal::parse(text))?;
    let (dtype, _) = accepted(DataType::from_descr(&literal))?;
    let again = Literal::parse(&accepted(dtype.to_descr())?.to_string()).unwrap();
    assert_eq!(accepted(DataType::from_descr(&again))?.0.size(), dtype.size());
    Some(())
}

/// A status, header lines, an empty line and a body.
fn answer(text: &str) -> Option<()> {
    let (head, body) = text.split_once("\n\n")?;
    let mut lines = head.lines();
    let mut response = http::Response::builder().status(lines.next()?);
    for (name, value) in lines.filter_map(|line| line.split_once(": ")) {
        response = response.header(name, value);
    }
    hyperslab_remote::fuzzing::parse_answer(&response.body(body.to_owned()).ok()?.into(), body);
    Some(())
}

fn parse(kind: u8, text: &str) -> Option<()> {
    let options = begin();
    match kind {
        b'i' => {
            let (index, cube) = (accepted(Index::parse(text))?, group(&options, "")?.array("cube").unwrap());
            let values = accepted(cube.read(&index))?;
            assert_eq!(accepted(cube.view(&index))?.read(&[]).unwrap().shape, values.shape);
        }
        b'f' => {
            let filter = accepted(Filter::parse(text))?;
            accepted(group(&options, "")?.table(&["time"], &[filter], Decoding::Stored));
        }
        b't' => drop(accepted(group(&options, text)?.table(&["time"], &[], Decoding::Times))),
        b's' => drop((accepted(parse_size(text)), accepted(parse_shape::<u64>(text)), text.parse::<Compressor>())),
        b'd' => drop((accepted(RawLayout::new(text, &[2, 2])), describe_type(text))),
        b'u' => drop((without_secrets(text), accepted(options.locate(text))?.parent().map(|up| up.to_string()))),
        b'a' => answer(text)?,
        b'p' => {
            fs::write(settings_file(), text).unwrap();
            let _ = (accepted(options.locate("s3://bucket/key")), accepted(options.locate("http://localhost/a")));
            fs::remove_file(settings_file()).unwrap();
        }
        _ => {}
    }
    Some(())
}

libfuzzer_sys::fuzz_target!(
    init: for name in ["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "NETRC"] {
        // SAFETY: no other thread has started yet.
        unsafe { env::set_var(name, settings_file()) };
    },
    |input: &[u8]| {
        if let Some((kind, text)) = input.split_first() {
            parse(*kind, &String::from_utf8_lossy(text));
        }
    }
);
