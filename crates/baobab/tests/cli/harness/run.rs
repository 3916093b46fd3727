//! What a program printed and how it ended. A failed assertion shows all of it.

use std::fmt;

use regex::Regex;
use serde_json::Value;

#[derive(Debug, Clone)]
pub struct Run {
    pub command: String,
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl fmt::Display for Run {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "$ {}\nexit code {}", self.command, self.code)?;
        let mut streams = [("stdout", &self.stdout), ("stderr", &self.stderr)].into_iter();
        streams.try_for_each(|(name, text)| if text.is_empty() { Ok(()) } else { write!(out, "--- {name}\n{text}") })
    }
}

fn flat(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

impl Run {
    /// Both streams.
    pub fn text(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert!(self.code == code, "expected exit code {code}\n{self}");
        self
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    /// Either stream holds `text`, however it is spaced or wrapped.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(flat(&self.text()).contains(&flat(text)), "expected {text:?}\n{self}");
        self
    }

    #[track_caller]
    pub fn lacks(self, text: &str) -> Self {
        assert!(!flat(&self.text()).contains(&flat(text)), "did not expect {text:?}\n{self}");
        self
    }

    /// Every line of a `--json` run's standard output.
    #[track_caller]
    pub fn events(&self) -> Vec<Value> {
        let events: Result<_, _> = self.stdout.lines().map(serde_json::from_str).collect();
        assert!(events.is_ok(), "expected JSON lines\n{self}");
        events.unwrap()
    }

    #[track_caller]
    pub fn all(&self, kind: &str) -> Vec<Value> {
        self.events().into_iter().filter(|event| event["event"] == kind).collect()
    }

    #[track_caller]
    pub fn first(&self, kind: &str) -> Value {
        let Some(event) = self.all(kind).into_iter().next() else { panic!("expected a {kind} event\n{self}") };
        event
    }

    #[track_caller]
    pub fn summary(&self) -> Value {
        self.first("summary")
    }

    #[track_caller]
    pub fn plan(&self) -> Value {
        self.first("plan")
    }

    /// A section of the first plan, such as `vms`, as `["create app1", …]`.
    #[track_caller]
    pub fn planned(&self, section: &str) -> Vec<String> {
        let line = |change: &Value| ["action", "name"].map(|key| change[key].as_str().unwrap()).join(" ");
        self.plan()[section].as_array().unwrap().iter().map(line).collect()
    }

    /// The first table's rows.
    #[track_caller]
    pub fn rows(&self) -> Vec<Value> {
        self.first("table")["rows"].as_array().unwrap().clone()
    }

    /// The command, its code and its output, made [`steady`] for `insta::assert_snapshot!`.
    pub fn transcript(&self) -> String {
        steady(&self.to_string())
    }
}

/// Takes out what differs from run to run: times, ids and paths.
pub fn steady(text: &str) -> String {
    let filters = [
        (r"(?m)^  (Time|Slowest) .*\n( {11}.*\n)*", ""),
        (r"/\S*/baobab-test\.\w+", "[TMP]"),
        (r"\b\d{8}-\d{6}(-\d+)?\b", "[RUN]"),
        (r"\b\d{4}-\d\d-\d\d[ T]\d\d:\d\d(:\d\d(\.\d+)?)?(Z| UTC)?", "[DATE]"),
        (r" +(\d+m \d\ds|\d+(\.\d)?s)\b", " [TIME]"),
        (r"\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b", "[UUID]"),
        (r"\bprocess \d+", "process [PID]"),
    ];
    let apply =
        |text: String, (pattern, with): (&str, &str)| Regex::new(pattern).unwrap().replace_all(&text, with).into();
    let text: String = filters.into_iter().fold(text.replace(&baobab_user(), "[WHO]"), apply);
    // Resources and hosts that work side by side end in any order.
    let (of_host, mut lines) =
        (Regex::new(r"^\[(apply|destroy|wait)[^]]*\] \S+: ").unwrap(), Vec::from_iter(text.lines()));
    lines.chunk_by_mut(|one, next| of_host.is_match(one) && of_host.is_match(next)).for_each(<[_]>::sort);
    lines.join("\n")
}

fn baobab_user() -> String {
    let user = nix::unistd::User::from_uid(nix::unistd::getuid()).unwrap().map(|user| user.name).unwrap_or_default();
    format!("{user}@{}", nix::unistd::gethostname().unwrap().to_string_lossy())
}
