//! Files that sops has encrypted: telling one, and having the real `sops` decrypt it into memory.

mod content;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde_json::{Map, Value};

pub use content::Syntax;

use crate::config::Lab;
use crate::error::{Result, problem};
use crate::event::Problem;
use crate::process::memory::MemoryFile;
use crate::process::{Captured, Cmd, Runner};
use crate::{files, names, redact};

const MARK: &str = "ENC[AES256_GCM,";
const LARGEST: u64 = 4 << 20;
/// sops's exit codes.
const NO_KEY: i32 = 128;
const WRONG_SUM: i32 = 51;

/// How the encrypted file is laid out.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Format {
    Json,
    Yaml,
    Dotenv,
    /// One encrypted text in JSON, which sops calls binary. It makes that of a `.tfvars` file.
    Whole,
}

pub struct Decrypted {
    pub syntax: Syntax,
    pub text: String,
    pub values: Map<String, Value>,
    /// The values that had been encrypted, each with its top-level name.
    pub secrets: Vec<(String, String)>,
    /// Why it is no file of variables, as one with a typo or a key in it isn't.
    pub fault: Option<Problem>,
}

/// None for a file that sops has not encrypted. It goes by content, since labs name such files as they like.
pub fn format_of(file: &Path) -> Option<Format> {
    let is_small = file.metadata().is_ok_and(|about| about.is_file() && about.len() <= 2 * LARGEST);
    Format::of(files::name_of(file), &is_small.then(|| files::read_text(file).ok())???)
}

impl Format {
    fn of(name: &str, text: &str) -> Option<Self> {
        if !text.contains(MARK) {
            return None;
        }
        let layout = if text.trim_start().starts_with('{') { Self::Json } else { Self::Yaml };
        if let Ok(document) = Syntax::Yaml.parse(text) {
            let is_whole = document.keys().eq(["data", "sops"]) && document["data"].is_string();
            // One that only quotes an encrypted file has no value that starts so.
            let is_encrypted = document.values().flat_map(redact::leaves).any(|value| value.starts_with(MARK));
            let is_whole = is_whole && layout == Self::Json && !name.ends_with(".json");
            return is_encrypted.then_some(if is_whole { Self::Whole } else { layout });
        }
        let has_line =
            |sign: &str| text.lines().any(|line| line.split_once(sign).is_some_and(|(_, rest)| rest.starts_with(MARK)));
        match () {
            () if Syntax::Hcl.parse(text).is_ok() => None,
            () if has_line("=") => Some(Self::Dotenv),
            // It is damaged, which is for sops to say.
            () => (layout == Self::Json || has_line(": ")).then_some(layout),
        }
    }

    /// sops's words for what it reads and for what it is to print.
    fn types(self) -> [&'static str; 2] {
        match self {
            Self::Json => ["json", "json"],
            Self::Yaml => ["yaml", "yaml"],
            Self::Dotenv => ["dotenv", "json"],
            Self::Whole => ["binary", "binary"],
        }
    }

    /// The values that the encrypted text has in clear.
    fn left_open(self, text: &str) -> BTreeSet<String> {
        let mut document =
            if self == Self::Dotenv { Syntax::Dotenv } else { Syntax::Yaml }.parse(text).unwrap_or_default();
        document.retain(|name, _| name != "sops" && !(self == Self::Dotenv && name.starts_with("sops_")));
        document.values().flat_map(redact::leaves).collect()
    }
}

/// `variables` may lead sops to its key. It may ask for a passphrase.
pub async fn decrypt(
    lab: &Lab,
    runner: &Runner<'_>,
    file: &Path,
    format: Format,
    variables: &BTreeMap<String, String>,
) -> Result<Decrypted> {
    let shown = lab.show(file);
    let sops = lab.tool("sops").ok_or_else(|| {
        problem(format!("can't find sops, which is needed to decrypt {shown}")).hint("install sops, and put it on PATH")
    })?;
    if fs_err::metadata(file)?.len() > LARGEST {
        let large = problem(format!("{shown} is larger than the limit of 4 MiB for a file that sops has encrypted"));
        return Err(large.hint("keep only the secrets in it").into());
    }
    // sops would refuse a BOM, or the CRs that git adds on Windows.
    let encrypted = files::read_text(file)?.unwrap_or_default();
    let ([input, output], copy) = (format.types(), MemoryFile::new(encrypted.as_bytes())?);
    let cmd = Cmd::new(sops).args(["--decrypt", "--input-type", input, "--output-type", output]).arg(copy.path());
    let mut ran = runner.capture(&cmd.dir(&lab.root).envs(variables).prompts(true).outside()).await?;
    if !ran.success() {
        ran.stderr = ran.stderr.replace(&*copy.path().to_string_lossy(), &shown);
        return Err(failure(&shown, &ran).into());
    }

    Ok(Decrypted::of(&shown, format, &encrypted, ran.stdout.trim_start_matches('\u{feff}').into()))
}

impl Decrypted {
    fn of(shown: &str, format: Format, encrypted: &str, text: String) -> Self {
        let syntax = match format {
            Format::Json => Syntax::Json,
            Format::Yaml => Syntax::Yaml,
            Format::Dotenv => Syntax::Dotenv,
            Format::Whole => Syntax::of(files::name_of(shown.as_ref()), &text),
        };
        let values = match if format == Format::Dotenv { content::dotenv_of_json(&text) } else { syntax.parse(&text) } {
            Ok(values) => values,
            Err(line) => {
                let fault =
                    problem(format!("sops decrypts {shown}, but it holds no variables in valid {}", syntax.name()))
                        .with(line.map(|line| format!("line {line} of the decrypted text")))
                        .hint(format!("mend it with `sops {}`", names::word(shown)));
                let secrets = vec![("the text".into(), text.trim().into())];
                return Self { syntax, text, values: Map::new(), secrets, fault: Some(fault) };
            }
        };
        let (open, mut secrets) = (format.left_open(encrypted), Vec::new());
        for (name, value) in &values {
            let is_secret = |leaf: &String| !open.contains(leaf) && leaf != "true" && leaf != "false";
            secrets.extend(redact::leaves(value).into_iter().filter(is_secret).map(|leaf| (name.clone(), leaf)));
        }
        Self { syntax, text, values, secrets, fault: None }
    }
}

fn failure(shown: &str, ran: &Captured) -> Problem {
    let mut failed = ran.failure("sops");
    // After these words it quotes a value that someone typed into the file in clear.
    let quotes = |line: &String| ["Input string", "input line"].iter().find_map(|words| line.find(words));
    if let Some((index, at)) = failed.details.iter().enumerate().find_map(|(index, line)| Some((index, quotes(line)?)))
    {
        failed.details.truncate(index + 1);
        failed.details[index].replace_range(at.., "entry: it is not encrypted");
    }
    let restore = "restore it from git, and change it only through sops";
    let (message, hint) = match ran.code {
        NO_KEY => (
            format!("sops has no key that decrypts {shown}"),
            "give sops a key of one of the file's recipients, as in SOPS_AGE_KEY_FILE",
        ),
        WRONG_SUM => {
            failed.details.clear();
            (format!("sops can't decrypt {shown}: it was changed without sops"), restore)
        }
        _ => (format!("sops can't decrypt {shown}, which seems damaged"), restore),
    };
    problem(message).with(failed.details).hint(hint)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_told_by_its_content() {
        let whole = r#"{"data": "ENC[AES256_GCM,data:YQ==]", "sops": {"version": "3"}}"#;
        let table = [
            ("a.tfvars", whole, Some(Format::Whole)),
            ("a.json", whole, Some(Format::Json)),
            ("a.tfvars", r#"{"a": "ENC[AES256_GCM,data:YQ==]", "sops": {}}"#, Some(Format::Json)),
            ("a", "data: ENC[AES256_GCM,data:YQ==]\nsops:\n  version: 3\n", Some(Format::Yaml)),
            ("a.yml", "a: open\nsops:\n  mac: ENC[AES256_GCM,data:YQ==]\n", Some(Format::Yaml)),
            ("a", "A=ENC[AES256_GCM,data:YQ==]\nsops_version=3\n", Some(Format::Dotenv)),
            ("cut.json", &whole[..40], Some(Format::Json)),
            ("merged.yml", "<<<<<<< HEAD\na: ENC[AES256_GCM,data:YQ==]\n=======\n", Some(Format::Yaml)),
            ("plain.yml", "sops: { version: 3 }\n# ENC[AES256_GCM,\n", None),
            ("quoting.yml", "manifest: |\n  a: ENC[AES256_GCM,data:YQ==]\n", None),
            ("quoting.tfvars", "manifest = <<E\na: ENC[AES256_GCM,data:YQ==]\nE\n", None),
        ];
        for (name, text, format) in table {
            assert_eq!(Format::of(name, text), format, "{text}");
        }
    }
}
