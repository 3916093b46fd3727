use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use proptest::collection::vec;
use proptest::prelude::Strategy;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::json;

use super::*;

fn knowing(secrets: &[&str]) -> Redactor {
    let mut redactor = Redactor::default();
    redactor.add(secrets.iter().copied());
    redactor
}

fn streamed(redactor: &Redactor, text: &str, chunk: usize, flow: Flow) -> String {
    let (mut stream, mut shown) = (Stream::default(), String::new());
    for bytes in text.as_bytes().chunks(chunk) {
        stream.push(bytes);
        shown += &stream.take(redactor, flow);
    }
    shown + &stream.take(redactor, Flow::Ended)
}

#[test]
fn each_echo_of_a_secret_is_masked() {
    let long = "Long-token-0123456789-abcdefghij-klmnopqrst";
    let table = [
        ("p\"ä<ss", r#"p\"ä<ss p\"\u00e4<ss p\"ä\u003css"#, "[secret] [secret] [secret]"),
        ("p\"ä<ss", r#"p\\\"\\u00e4<ss "p\"\xE4<ss" b'p"\xc3\xa4<ss'"#, r#"[secret] "[secret]" b'[secret]'"#),
        ("p\"ä<ss", "p%22%C3%A4%3Css p%2522%25c3%25a4%253css p&#34;ä&lt;ss", "[secret] [secret] [secret]"),
        ("p\"ä<ss", "cCLDpDxzcw== 7022c3a43c7373 70 22 C3 A4 3C 73 73", "[secret]== [secret] [secret]"),
        ("key🔑word", r"key\ud83d\udd11word key\U0001F511word", "[secret] [secret]"),
        (r"it's\new", r#"'it'"'"'s\new' 'it'\''s\new' 'it''s\new'"#, "'[secret]' '[secret]' '[secret]'"),
        ("a/b c$d{e}", "a/b+c%24d%7Be%7D a\\/b c$$d{e}", "[secret] [secret]"),
        ("nancy123", r"LAB\nancy123", r"LAB\[secret]"),
        ("\"'\\\"", r#"<"'\"> <\"'\\\">"#, "<[secret]> <[secret]>"),
        ("two words and more", "said two\n\x1b[31m│\x1b[0m   words and\\\n  \\ more.", "said [secret]."),
        ("first\nsecond", "a: second\nb: first", "a: [secret]\nb: [secret]"),
        (long, "3 x: Long-token-0123456...", "3 x: [secret]..."),
        (long, "ghij-klmnopqrstxx", "ghij-klmnopqrstxx"),
        (long, "fghij-klmnopqrstxx", "[secret]xx"),
        ("postgres://app:s3cr@db/app", "login s3cr failed", "login [secret] failed"),
        ("name=0123-4567-89ab", "bad 0123-4567-89ab", "bad [secret]"),
        ("Tr0ub4dor-and-3", "Basic cm9vdDpUcjB1YjRkb3ItYW5kLTM=", "Basic cm9vdDp[secret]="),
    ];
    for (secret, echo, shown) in table {
        assert_eq!(knowing(&[secret]).mask(echo), shown, "{secret}");
    }
}

#[test]
fn ordinary_text_stays() {
    let token = "terraform@pve!provider=6d61726b-6572-4000-8000-0123456789ab";
    let redactor = knowing(&["test", "abc", token, "a:\n                    b: value"]);
    let text = "update state, abc, terraform@pve!provider lacks                     100% \\u12 &amp \x1b[ é \\";
    assert_eq!(redactor.mask(text), text);
    assert_eq!(redactor.mask(token), "terraform@pve!provider=[secret]");
}

#[test]
fn a_line_is_masked_before_it_is_cut() {
    assert_eq!(knowing(&["second"]).shorten("it said second, and more", 12), "it said [sec");
}

#[test]
fn only_a_whole_secret_counts_for_a_refusal() {
    let (long, mut redactor) = ("https://state.lab.example/with-a-token", Redactor::default());
    redactor.add([long, "nextcloud"]);
    redactor.mask_only(["perhaps-no-secret-at-all"]);
    redactor.add_named("the variable pw", "Hunter2-Hunter2");
    assert!(redactor.holds_long(&format!("url: {long}")));
    assert!(!redactor.holds_long("https://state.lab.example/other nextcloud perhaps-no-secret-at-all"));
    let named = |text: &str, is_exempt| redactor.named_in([text.into()].into_iter(), |_| is_exempt);
    assert_eq!(named("-p Hunter2-Hunter2", false).as_deref(), Some("the variable pw"));
    assert_eq!([named("Hunter2 nextcloud", false), named("Hunter2-Hunter2", true)], [None, None]);
}

#[test]
fn short_members_of_a_secret_value_are_left_alone() {
    let value = json!({ "user": "admin", "port": 8006, "on": true, "keys": ["long-enough", 123_456_789] });
    assert_eq!(secrets_within(&value), ["long-enough", "123456789"]);
    assert_eq!([secrets_within(&json!("admin")), secrets_within(&json!(8006))], [["admin"], ["8006"]]);
}

#[test]
fn a_pause_shows_a_prompt_and_no_half_of_a_word() {
    let redactor = knowing(&["abcab", "abcab-longer"]);
    let mut stream = Stream::default();
    stream.push(b"Enter a value: abc");
    assert_eq!(stream.take(&redactor, Flow::Paused), "Enter a value: ");
    for chunk in 1..30 {
        assert_eq!(streamed(&redactor, "é abcab-longer abcab ab", chunk, Flow::Paused), "é [secret] [secret] ab");
    }
}

#[test]
fn a_broken_file_gives_its_values() {
    let text = "token = \"abc-def\",\nname \"no-sign\"\n  \"key\": 'open\nbWFya2Vy==\non = true";
    assert_eq!(Vec::from_iter(typos::values(text)), ["abc-def", "no-sign", "open", "bWFya2Vy=="]);
    let text = "3 db_password: \"one\nweb ansible_ssh_pass=two\n  password \"three\"\napi_token: \"{{ x }}\n\
                port: 22\nbad vault password: try again\nkey_file: a.pem";
    assert_eq!(Vec::from_iter(typos::passwords(text)), ["one", "two", "three"]);
}

/// Ways to quote, which can be applied one after the other.
const QUOTINGS: [fn(&str) -> String; 5] = [
    |text| Value::from(text).to_string(),
    |text| {
        let json = Value::from(text).to_string();
        let escaped = |unit: u16| u8::try_from(unit).ok().filter(u8::is_ascii).map(|byte| char::from(byte).into());
        json.encode_utf16().map(|unit| escaped(unit).unwrap_or(format!("\\u{unit:04x}"))).collect()
    },
    |text| format!("'{}'", text.replace('\'', "'\"'\"'")),
    |text| format!("'{}'", text.replace('\'', "''")),
    |text| format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'")),
];

fn wrapped(text: &str, width: usize) -> String {
    Vec::from_iter(text.as_bytes().chunks(width).map(String::from_utf8_lossy)).join("\n    ")
}

/// A secret's letters are those that nothing else here has, so any that is shown has leaked.
#[test]
fn no_quoting_encoding_or_cut_of_the_stream_shows_a_secret() {
    let secret = r#"[G-T]{4}[G-T"'\\$%&+<>/ é🔑]{0,40}[G-T]{4}"#;
    let case = (secret, vec(0..QUOTINGS.len(), 0..4), 0..4, "[a-z:]{0,5}", 8..80_usize, 1..900_usize);
    let mut runner = TestRunner::deterministic();
    for _ in 0..300 {
        let (secret, quotings, encoding, before, width, chunk) = case.new_tree(&mut runner).unwrap().current();
        let (redactor, around) = (knowing(&[&secret]), format!("{before}{secret}\n"));
        let encoded = match encoding {
            0 => secret.clone(),
            1 => utf8_percent_encode(&secret, NON_ALPHANUMERIC).to_string(),
            2 => wrapped(&BASE64_STANDARD.encode(&around), width),
            _ => wrapped(&BASE64_URL_SAFE.encode(&around), width),
        };
        let echo = quotings.iter().fold(encoded, |text, quoting| QUOTINGS[*quoting](&text));
        let shown = redactor.mask(&echo);
        if encoding < 2 {
            assert!(!shown.contains(|c| ('G'..='T').contains(&c)), "{secret:?} as {echo} gave {shown}");
        } else {
            let left = shown.replace("[secret]", "").replace("\\n", "").matches(char::is_alphanumeric).count();
            let of_others = (before.len() * 8).div_ceil(6) + 3;
            assert!(left <= of_others, "{secret:?} as {echo} gave {shown}");
        }
        let text = format!("{echo} {}é\n", "-".repeat(width * 3)).repeat(6);
        assert_eq!(streamed(&redactor, &text, chunk + 20, Flow::Running), redactor.mask(&text), "{secret:?}");
    }
}
