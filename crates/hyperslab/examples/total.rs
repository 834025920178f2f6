//! Reads an array of `f32`, or part of it, and prints a checksum: `total FILE PATH [INDEX]`.

use hyperslab::{Error, Index, Result};

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [source, path, index @ ..] = &arguments[..] else { return Err(Error::invalid("give FILE PATH [INDEX]")) };
    let array = hyperslab::open(source)?.into_group()?.array(path)?;
    let values = array.read(&Index::parse(&index.concat())?)?;
    println!("{}", values.as_slice::<f32>()?.iter().map(|value| value.to_bits()).fold(0, u32::wrapping_add));
    Ok(())
}
