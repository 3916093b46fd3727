//! Terraform's JSON among what else is printed, since `terraform` may be a wrapper, as it is in many a workflow.
//!
//! The JSON holds secrets, and is never shown.

use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::error::{Result, problem};
use crate::process::Captured;

const MOST_LINES: usize = 10;

/// The keys that tell a plan or a state from a wrapper's own JSON.
#[derive(Deserialize)]
struct Marks {
    format_version: Option<IgnoredAny>,
    serial: Option<IgnoredAny>,
}

/// The plan or the state that starts on a line of its own.
fn json_in(stdout: &str) -> Option<&str> {
    let starts = std::iter::once(0).chain(stdout.match_indices('\n').map(|(index, _)| index + 1));
    starts.map(|start| &stdout[start..]).filter(|rest| rest.starts_with('{')).find_map(|rest| {
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<Marks>();
        let marks = values.next()?.ok()?;
        (marks.format_version.is_some() || marks.serial.is_some()).then(|| &rest[..values.byte_offset()])
    })
}

/// Of each line, what comes before anything that may be a part of the JSON.
fn foreign_lines(stdout: &str) -> Vec<&str> {
    let heads = stdout.lines().filter(|line| !line.starts_with(' ')).filter_map(|line| line.split(['{', '"']).next());
    heads.filter(|head| head.contains(char::is_alphabetic)).take(MOST_LINES).collect()
}

/// What `show -json` or `state pull` gave. It is empty only if nothing at all was printed, as for no state.
pub(super) fn of(said: Captured, what: &str, binary: &Path) -> Result<String> {
    let json = json_in(&said.stdout);
    // A wrapper may lose the exit code, and a state that could not be read must not pass for none.
    if !said.success() || (json.is_none() && ["Error", "Failed"].iter().any(|word| said.stderr.contains(word))) {
        return Err(said.failure(what).with(foreign_lines(&said.stdout)).into());
    }
    let foreign = if json.is_none() { foreign_lines(&said.stdout) } else { Vec::new() };
    if foreign.is_empty() {
        return Ok(json.unwrap_or(&said.stdout).into());
    }
    let hint = "if it is a wrapper, name the real program in terraform.binary; \
                in a workflow, give the step that sets it up terraform_wrapper: false, or tofu_wrapper: false";
    let garbled = problem(format!("{what} failed: {} printed something else than JSON", binary.display()));
    Err(garbled.with(foreign).hint(hint).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_json_is_found_among_a_wrappers_lines_and_never_shown() {
        let state = "{\n  \"serial\": 1,\n  \"secret\": \"s\"\n}";
        let table = [
            (0, format!("[command]tf\n{state}\n::debug::stdout: {{%0A\n"), "", Ok(state)),
            (0, format!("{{\"level\":\"info\"}}\n{state}done\n"), "", Ok(state)),
            (0, String::new(), "", Ok("")),
            (0, "12:00 tf: {\n12:00 tf:   \"secret\": 1\n".into(), "", Err("12:00 tf: |12:00 tf:   ")),
            (0, "[command]tf\n".into(), "", Err("[command]tf")),
            (0, String::new(), "Error loading the state", Err("Error loading the state")),
            (1, "no such version\n".into(), "", Err("no such version")),
            (1, state.into(), "", Err("")),
        ];
        for (code, stdout, stderr, expected) in table {
            let answer = of(Captured { code, stdout: stdout.clone(), stderr: stderr.into() }, "it", Path::new("tf"));
            let answer = answer.map_err(|error| error.problems[0].details.join("|"));
            assert_eq!(answer.as_deref().map_err(String::as_str), expected, "{stdout}");
        }
    }
}
