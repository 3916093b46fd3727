//! Which of two states is the newer, told without holding either in memory.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read};

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::content::{Sum, Summing};

/// Where a state stands in its history.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Mark {
    /// A file with nothing in it, as Terraform leaves when it has only taken the lock.
    Blank,
    /// Encrypted, damaged, or no state.
    Opaque,
    Known {
        lineage: String,
        serial: u64,
        is_empty: bool,
    },
}

#[derive(Deserialize)]
struct Stored {
    lineage: String,
    serial: u64,
    #[serde(default)]
    outputs: BTreeMap<String, IgnoredAny>,
    /// An encrypted state has none.
    resources: Vec<IgnoredAny>,
}

pub fn read(content: impl Read) -> io::Result<(Mark, Sum)> {
    let mut content = Summing::new(content);
    let mut buffered = BufReader::new(&mut content);
    let is_blank = buffered.fill_buf()?.is_empty();
    let mark = match serde_json::from_reader(buffered) {
        _ if is_blank => Mark::Blank,
        Ok(Stored { lineage, serial, outputs, resources }) => {
            Mark::Known { lineage, serial, is_empty: outputs.is_empty() && resources.is_empty() }
        }
        Err(error) if error.is_io() => return Err(error.into()),
        Err(_) => Mark::Opaque,
    };
    Ok((mark, content.finish()?))
}

/// Why the state that is here must stay, if it must. The two differ in content.
pub fn must_stay(here: &Mark, bundled: &Mark) -> Option<String> {
    match (here, bundled) {
        (Mark::Blank, _) => None,
        (Mark::Known { lineage, serial, is_empty }, Mark::Known { lineage: its_lineage, serial: its_serial, .. }) => {
            if lineage != its_lineage || lineage.is_empty() {
                (!is_empty).then(|| "the one here has another lineage".into())
            } else if serial == its_serial {
                Some(format!("both have the serial {serial}, and they differ"))
            } else {
                (serial > its_serial).then(|| format!("the one here is newer: serial {serial}, not {its_serial}"))
            }
        }
        (_, Mark::Blank) => Some("the bundle's is blank".into()),
        _ => Some("one of the two is encrypted or damaged, so they can't be compared".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn state(lineage: &str, serial: u64, resources: &str) -> String {
        format!(r#"{{"version":4,"lineage":"{lineage}","serial":{serial},"outputs":{{}},"resources":[{resources}]}}"#)
    }

    #[test]
    fn only_an_older_or_empty_state_gives_way() {
        let encrypted = || r#"{"lineage":"a","serial":1,"meta":{},"encrypted_data":"AAAA"}"#.to_string();
        let bundled = || state("a", 5, "{}");
        let table = [
            (state("a", 4, "{}"), bundled(), None),
            (state("a", 4, "{}"), state("a", 5, ""), None),
            (state("b", 9, ""), bundled(), None),
            (String::new(), encrypted(), None),
            (state("a", 6, "{}"), bundled(), Some("newer")),
            (state("a", 6, ""), bundled(), Some("newer")),
            (state("a", 5, "{},{}"), bundled(), Some("they differ")),
            (state("b", 1, "{}"), bundled(), Some("another lineage")),
            (state("b", 1, "").replace("{}", r#"{"vms":1}"#), bundled(), Some("another lineage")),
            (state("", 1, "{}"), state("", 2, "{}"), Some("another lineage")),
            (encrypted(), bundled(), Some("can't be compared")),
            (state("a", 0, ""), encrypted(), Some("can't be compared")),
            (bundled()[..30].into(), bundled(), Some("can't be compared")),
            (bundled(), String::new(), Some("blank")),
        ];
        for (here, bundled, expected) in table {
            let mark = |text: &String| read(text.as_bytes()).unwrap().0;
            let why = must_stay(&mark(&here), &mark(&bundled));
            assert_eq!(why.is_some(), expected.is_some(), "{here}");
            assert!(why.unwrap_or_default().contains(expected.unwrap_or_default()), "{here}");
        }
    }
}
