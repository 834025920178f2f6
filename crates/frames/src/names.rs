//! File names with numbers in them: their order, and whether one of a series is lost.

use std::collections::BTreeMap;

use hyperslab_core::{Error, Result};

const ADVICE: &str = "which would shift every later frame; to take the files as they are, give them as a list";
/// Stands for a number in a name. No UTF-8 text has this byte.
const NUMBER: u8 = 0xff;

/// A key that sorts names in natural order: runs of digits compare as numbers, and letters without regard to case.
pub(crate) fn natural_key(name: &str) -> Vec<u8> {
    let mut key = Vec::with_capacity(2 * name.len() + 4);
    for run in runs(name) {
        if run[0].is_ascii_digit() {
            // A longer number is a larger one.
            let digits = &run[run.iter().take_while(|digit| **digit == b'0').count()..];
            key.extend([b'0', digits.len().min(255) as u8]);
            key.extend(digits);
        } else {
            key.extend(run.iter().map(u8::to_ascii_lowercase));
        }
    }
    key.push(0);
    key.extend(name.as_bytes());
    key
}

fn runs(name: &str) -> impl Iterator<Item = &[u8]> {
    name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit())
}

/// A name without its ending, and the ending without its dot.
pub(crate) fn split_ending(name: &str) -> (&str, &str) {
    name.rsplit_once('.').unwrap_or((name, ""))
}

pub(crate) fn has_ending(name: &str, ending: &str) -> bool {
    split_ending(name).1.eq_ignore_ascii_case(ending)
}

pub(crate) fn without_number(stem: &str) -> &str {
    stem.trim_end_matches(|letter: char| letter.is_ascii_digit())
}

/// A few of the names, for a message.
pub(crate) fn some_of<'a>(names: impl ExactSizeIterator<Item = &'a str>) -> String {
    let more = if names.len() > 4 { format!(" and {} more", names.len() - 4) } else { String::new() };
    names.take(4).collect::<Vec<_>>().join(", ") + &more
}

/// A name and the numbers in it.
struct Numbered<'a> {
    name: &'a str,
    numbers: Vec<u128>,
}

/// Names that differ only in their numbers, by the text around those.
fn series<'a>(names: &[&'a str]) -> BTreeMap<Vec<u8>, Vec<Numbered<'a>>> {
    let mut all = BTreeMap::<_, Vec<_>>::new();
    for name in names {
        let (mut text, mut numbers) = (Vec::with_capacity(name.len()), Vec::new());
        for run in runs(name) {
            if run[0].is_ascii_digit() {
                text.push(NUMBER);
                numbers
                    .push(run.iter().fold(0_u128, |n, digit| n.wrapping_mul(10).wrapping_add((digit - b'0').into())));
            } else {
                text.extend(run.iter().map(u8::to_ascii_lowercase));
            }
        }
        all.entry(text).or_default().push(Numbered { name, numbers });
    }
    all
}

/// Whether the names differ only in their numbers.
pub(crate) fn are_one_series(names: &[&str]) -> bool {
    series(names).len() == 1
}

/// Refuses names in natural order if a number is missing or repeated. Returns a note if a few are unlike the others.
pub(crate) fn check_numbering(names: &[&str]) -> Result<Option<String>> {
    let all = series(names);
    for (text, members) in &all {
        check_series(text, members)?;
    }
    // Natural order puts names with one stem side by side.
    let are_twins = |pair: &&[&str]| split_ending(pair[0]).0 == split_ending(pair[1]).0;
    if let Some([a, b]) = names.windows(2).filter(|_| all.len() > 1).find(are_twins) {
        return Err(Error::corrupt(format_args!(
            "{a} and {b} differ only in their endings; give a pattern for one kind"
        )));
    }
    let Some(main) = all.values().find(|members| members.len() > 1 && 2 * members.len() > names.len()) else {
        return Ok(None);
    };
    let strays: Vec<_> = all.values().filter(|members| members.len() < main.len()).flatten().collect();
    for stray in &strays {
        // A copy is named like its original, with something added.
        let is_original = |member: &&Numbered<'_>| {
            let added = stray.name.strip_prefix(split_ending(member.name).0);
            added.is_some_and(|added| !added.starts_with(|letter: char| letter.is_ascii_digit()))
        };
        if let Some(original) = main.iter().find(is_original).filter(|_| strays.len() <= 16) {
            return Err(repeated(original, stray));
        }
    }
    let (first, strays) = (main[0].name, strays.iter().map(|stray| stray.name));
    Ok((strays.len() > 0)
        .then(|| format!("files that are not named like {first} are taken as frames too: {}", some_of(strays))))
}

/// `text` is what the names share, with [`NUMBER`] for each number.
fn check_series(text: &[u8], members: &[Numbered<'_>]) -> Result<()> {
    let unordered = |what: &str| {
        let name = members[0].name;
        Err(Error::invalid(format_args!("{name} seems to hold {what}; give the files as a list, in the order wanted")))
    };
    if text.windows(3).any(|part| part == [b'_', b'-', NUMBER]) || text.starts_with(&[b'-', NUMBER]) {
        return unordered("a negative number");
    }
    let fields = 0..members[0].numbers.len();
    let steps = |k: usize| members.windows(2).map(move |pair| pair[1].numbers[k].checked_sub(pair[0].numbers[k]));
    if fields.clone().any(|k| steps(k).all(|step| step > Some(0) && Some(step) == steps(k).next())) {
        return Ok(());
    }
    let decimals = |member: &Numbered<'_>| {
        let runs: Vec<&[u8]> = runs(member.name).collect();
        runs.windows(3).filter(|three| three[1] == b".").map(|three| three[2].len()).collect::<Vec<_>>()
    };
    if text.windows(3).any(|part| part == [NUMBER, b'.', NUMBER])
        && members.iter().any(|m| decimals(m) != decimals(&members[0]))
    {
        return unordered("a decimal fraction");
    }
    // A counter may stand behind a time, whose uneven steps say nothing.
    let is_counter = |k: &usize| {
        steps(*k).all(|step| step > Some(0))
            && 2 * steps(*k).filter(|step| *step == Some(1)).count() >= members.len() - 1
    };
    check_field(members, fields.into_iter().find(is_counter).unwrap_or(0))
}

/// Checks the `k`-th number of names that agree in the numbers before it.
fn check_field(members: &[Numbered<'_>], k: usize) -> Result<()> {
    match members {
        [a, b, ..] if k == a.numbers.len() => return Err(repeated(a, b)),
        [_, _, ..] => {}
        _ => return Ok(()),
    }
    let groups: Vec<&[Numbered<'_>]> = members.chunk_by(|a, b| a.numbers[k] == b.numbers[k]).collect();
    let steps: Vec<u128> = groups.windows(2).map(|g| g[1][0].numbers[k].abs_diff(g[0][0].numbers[k])).collect();
    // Steps that are mostly uneven are no count: they may be times.
    if let Some(&step) = steps.iter().min()
        && steps.iter().all(|other| other % step == 0)
        && 2 * steps.iter().filter(|other| **other == step).count() >= steps.len()
        && let Some(n) = steps.iter().position(|other| *other != step)
    {
        let (before, after) = (&groups[n][groups[n].len() - 1], &groups[n + 1][0]);
        let (lost, before, after) = (before.numbers[k].wrapping_add(step), before.name, after.name);
        return Err(Error::corrupt(format_args!("number {lost} is missing between {before} and {after}, {ADVICE}")));
    }
    groups.iter().try_for_each(|group| check_field(group, k + 1))?;
    // In a grid of rows and columns, the file at either end of a row leaves no gap when it is lost.
    let longest = groups.iter().map(|group| group.len()).max().unwrap_or(0);
    let start = |group: &[Numbered<'_>]| group[0].numbers.get(k + 1).copied();
    let is_restarted = groups.windows(2).any(|pair| start(pair[1]) <= start(&pair[0][pair[0].len() - 1..]));
    let starts_late = |group: &[Numbered<'_>]| is_restarted && groups.iter().any(|other| start(other) < start(group));
    // The last row may end early, as it does when an acquisition is stopped.
    let is_short =
        |(n, group): &(usize, &&[Numbered<'_>])| group.len() < longest && (n + 1 < groups.len() || starts_late(group));
    if 2 * groups.iter().filter(|group| group.len() == longest).count() >= groups.len() + usize::from(!is_restarted)
        && let Some((_, short)) = groups.iter().enumerate().find(is_short)
    {
        let (first, last, len) = (short[0].name, short[short.len() - 1].name, short.len());
        let row = format_args!("{first} to {last} are {len} files where the other rows have {longest}");
        return Err(Error::corrupt(format_args!("{row}, so one is missing, {ADVICE}")));
    }
    Ok(())
}

fn repeated(a: &Numbered<'_>, b: &Numbered<'_>) -> Error {
    Error::corrupt(format_args!("{} and {} repeat a number, {ADVICE}", a.name, b.name))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(names: &str) -> String {
        let mut names: Vec<&str> = names.split(' ').collect();
        names.sort_by_key(|name| natural_key(name));
        check_numbering(&names).map_or_else(|error| error.to_string(), Option::unwrap_or_default)
    }

    #[test]
    fn digits_compare_as_numbers() {
        let names = ["a.raw", "f_2", "F_3", "f_010", "f_10", "f_10a", "f_99999999999999999999999999999999999999999"];
        assert!(names.is_sorted_by_key(|name| natural_key(name)));
    }

    #[test]
    fn whole_series_pass() {
        for names in [
            "f_8 f_9 f_10",
            "f_0 f_64 f_128",
            "t_1003 t_1010 t_1021 t_1030",
            "r0_c0 r0_c1 r1_c0 r1_c1 r2_c0",
            "1201_f0 1202_f1 1204_f2 1205_f3",
            "a_1 a_2 b_1 b_2",
            "dark light",
            "f_1 f_\0",
            "t_9.5 t_10.0 t_10.5 t_11.0",
            "s1.9 s1.10 s1.11",
        ] {
            assert_eq!(verdict(names), "", "{names}");
        }
    }

    #[test]
    fn lost_repeated_and_stray_files_are_named() {
        for (names, message) in [
            ("f_0 f_1 f_3", "number 2 is missing between f_1 and f_3"),
            ("f_0 f_10 f_20 f_40", "number 30 is missing between f_20 and f_40"),
            ("v2_f_1 v2_f_01 v2_f_2", "v2_f_01 and v2_f_1 repeat a number"),
            ("f_1.raw f_2.raw f_3.raw f_2-copy.raw", "f_2.raw and f_2-copy.raw repeat a number"),
            ("r0_c0 r0_c1 r1_c1 r2_c0 r2_c1", "r1_c1 to r1_c1 are 1 files where the other rows have 2"),
            ("1201_f0 1207_f1 1211_f3 1220_f4", "number 2 is missing between 1207_f1 and 1211_f3"),
            ("r0_c0 r0_c1 r1_c0 r1_c1 r2_c1", "r2_c1 to r2_c1 are 1 files where"),
            ("r0_c1 r0_c2 r1_c0 r1_c1 r1_c2", "r0_c1 to r0_c2 are 2 files where"),
            ("f_0.raw f_0.txt f_1.raw f_1.txt", "f_0.raw and f_0.txt differ only in their endings"),
            ("t_-2 t_-1 t_0 t_1", "t_-1 seems to hold a negative number"),
            ("t_0.25 t_0.5 t_0.75", "t_0.5 seems to hold a decimal fraction"),
            ("f_1 f_2 f_3 dark", "files that are not named like f_1 are taken as frames too: dark"),
        ] {
            assert!(verdict(names).starts_with(message), "{names}: {}", verdict(names));
        }
    }
}
