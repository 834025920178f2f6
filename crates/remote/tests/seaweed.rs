//! Writing, listing and removing objects on a real S3 server.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

use bytes::Bytes;
use futures::future::try_join_all;
use hyperslab_core::storage::Location;
use hyperslab_core::{Context, ErrorKind, Result};
use hyperslab_remote::{Keys, Locator, StorageOptions};

struct Seaweed {
    process: Child,
    url: String,
}

impl Seaweed {
    fn start() -> Option<Self> {
        if Command::new("weed").arg("version").output().is_err() {
            assert!(std::env::var("HYPERSLAB_REQUIRE_ALL").as_deref() != Ok("1"), "required, but missing: weed");
            // The test harness hides what `eprintln!` prints in a test that passes.
            std::io::stderr().write_all(b"SKIPPED: missing: SeaweedFS (`weed` on PATH)\n").unwrap();
            return None;
        }
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tools/seaweed.py");
        let mut process =
            Command::new("python3").arg(script).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let url = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap_or(Ok(String::new())).unwrap();
        let server = Self { process, url };
        assert!(!server.url.is_empty(), "SeaweedFS did not start");
        Some(server)
    }

    fn folder(&self, secret: &str) -> Result<Location> {
        let keys = Keys { key: "test".into(), secret: secret.into(), token: None, expires: None };
        let options = StorageOptions { keys: Some(keys), endpoint_url: Some((&self.url).into()), ..Default::default() };
        Locator::new(&options, &Context::default()).locate("s3://bucket/a b+c")
    }
}

impl Drop for Seaweed {
    /// Waiting closes the script's input, which stops it.
    fn drop(&mut self) {
        let _ = self.process.wait();
    }
}

#[test]
fn what_is_put_is_listed_read_and_deleted() -> Result<()> {
    let Some(server) = Seaweed::start() else { return Ok(()) };
    let (folder, context) = (server.folder("test")?, Context::default());
    let large: Bytes = (0..9_000_000_u32).map(|n| (n % 251) as u8).collect();
    let mut objects = vec![("é %41+".to_owned(), large), ("empty".to_owned(), Bytes::new())];
    // More than one page of a listing.
    objects.extend((0..1010).map(|n| (format!("many/{n}"), Bytes::from(n.to_string()))));
    let places = objects.iter().map(|(name, _)| folder.child(name)).collect::<Result<Vec<_>>>()?;
    context.wait(try_join_all(places.iter().zip(&objects).map(|(place, (_, bytes))| place.put(bytes.clone()))))?;

    let mut entries = context.wait(folder.list())?;
    entries.sort_by_key(|entry| entry.name.clone());
    let names: Vec<_> = entries.iter().map(|entry| (entry.name.as_str(), entry.is_folder)).collect();
    assert_eq!(names, [("empty", false), ("many", true), ("é %41+", false)]);
    assert_eq!(context.wait(entries[1].location.list())?.len(), 1010);
    for (place, n) in [(&entries[2].location, 0), (&places[0], 0), (&entries[0].location, 1), (&places[1], 1)] {
        let object = context.wait(place.open())?;
        assert!(context.wait(object.fetch(0..object.len()))? == objects[n].1, "{place}");
    }

    let refused = context.wait(server.folder("wrong")?.child("empty")?.put(Bytes::new())).unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::PermissionDenied);
    for _ in 0..2 {
        context.wait(places[0].delete())?;
        assert_eq!(context.wait(places[0].open()).unwrap_err().kind(), ErrorKind::NotFound);
    }
    Ok(())
}
