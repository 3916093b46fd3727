//! The age file around the archive.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, Write};
use std::path::Path;

use age::stream::{StreamReader, StreamWriter};
use age::{DecryptError, Decryptor, EncryptError, Encryptor, Identity, Recipient};
use age_core::format::{FileKey, Stanza};

use super::keys::{MOST_RECIPIENTS, MOST_WORK};
use super::manifest::{self, MOST_BYTES};
use crate::error::{Error, Result, problem};

const MAGIC: &[u8] = b"age-encryption.org/";
/// age passes over a stanza that it doesn't know. This one shows a bundle for what it is to one who lacks the key.
const TAG: &str = "baobab-bundle";
const LONGEST_HEADER: u64 = 64 << 10;
/// The manifest, tar's headers and age's tags.
const MOST_OVERHEAD: u64 = 64 << 20;

pub type Plaintext = StreamReader<BufReader<File>>;

struct Tagged(Box<dyn Recipient>);

impl Recipient for Tagged {
    fn wrap_file_key(&self, key: &FileKey) -> std::result::Result<(Vec<Stanza>, HashSet<String>), EncryptError> {
        let (mut stanzas, labels) = self.0.wrap_file_key(key)?;
        stanzas.push(Stanza { tag: TAG.into(), args: Vec::new(), body: Vec::new() });
        Ok((stanzas, labels))
    }
}

/// A passphrase's stanza must stand alone, so only keys get the tag.
pub fn tagged(mut recipients: Vec<Box<dyn Recipient>>) -> Vec<Box<dyn Recipient>> {
    if let Some(last) = recipients.pop() {
        recipients.push(Box::new(Tagged(last)));
    }
    recipients
}

pub struct Seal(Encryptor);

impl Seal {
    pub fn new(recipients: &[Box<dyn Recipient>]) -> Result<Self> {
        match Encryptor::with_recipients(recipients.iter().map(|recipient| &**recipient)) {
            Ok(encryptor) => Ok(Self(encryptor)),
            Err(EncryptError::IncompatibleRecipients { .. }) => {
                Err(problem("age doesn't mix post-quantum keys with others").hint("make a bundle for each kind").into())
            }
            Err(error) => Err(problem(format!("can't encrypt: {error}")).into()),
        }
    }

    pub fn write<W: Write>(self, to: W, fill: impl FnOnce(&mut StreamWriter<W>) -> io::Result<()>) -> io::Result<()> {
        let mut stream = self.0.wrap_output(to)?;
        fill(&mut stream)?;
        stream.finish().map(drop)
    }
}

pub fn damaged(file: &Path) -> Error {
    problem(format!("{} is damaged or cut short", file.display())).hint("copy it again; nothing was changed").into()
}

pub fn no_bundle(file: &Path) -> Error {
    problem(format!("{} is no bundle", file.display())).hint("`baobab bundle create` makes one").into()
}

/// A file whose header has been read.
pub struct Envelope<'a> {
    file: &'a Path,
    decryptor: Decryptor<BufReader<File>>,
}

impl<'a> Envelope<'a> {
    pub fn read(file: &'a Path) -> Result<Self> {
        let found = file.metadata().map_err(|error| problem(format!("can't read {}: {error}", file.display())))?;
        if !found.is_file() {
            return Err(problem(format!("{} is no plain file", file.display())).hint("save the bundle as one").into());
        }
        let (mut input, mut start) = (fs_err::File::open(file)?.into_file(), Vec::new());
        (&input).take(LONGEST_HEADER).read_to_end(&mut start)?;
        if !start.starts_with(MAGIC) {
            return Err(no_bundle(file));
        }
        if found.len() > MOST_BYTES + MOST_OVERHEAD {
            return Err(manifest::too_large(&format!("{} has {} MiB", file.display(), found.len() >> 20)));
        }
        if !has_short_header(&start) {
            return Err(damaged(file));
        }
        input.rewind()?;
        Ok(Self { file, decryptor: Decryptor::new_buffered(BufReader::new(input)).map_err(|_| damaged(file))? })
    }

    pub fn takes_passphrase(&self) -> bool {
        self.decryptor.is_scrypt()
    }

    pub fn is_tagged(&self) -> bool {
        self.decryptor.has_recipient_stanza_tag(TAG) == Some(true)
    }

    pub fn open(self, identities: &[Box<dyn Identity>]) -> Result<Plaintext> {
        let (shown, by_passphrase) = (self.file.display(), self.takes_passphrase());
        self.decryptor.decrypt(identities.iter().map(|identity| &**identity)).map_err(|error| match error {
            DecryptError::ExcessiveWork { required, .. } => {
                problem(format!("{shown} asks for a scrypt work factor of {required}, and the limit is {MOST_WORK}"))
                    .refusal()
            }
            DecryptError::DecryptionFailed | DecryptError::NoMatchingKeys if by_passphrase => {
                problem(format!("that passphrase doesn't open {shown}")).hint("try again; nothing was changed").into()
            }
            DecryptError::NoMatchingKeys => problem(format!("none of these keys opens {shown}"))
                .hint("give --identity the private half of a key that it was made for; nothing was changed")
                .into(),
            _ => damaged(self.file),
        })
    }
}

/// age parses a header anew after each line, and sets no limit. It adds a random stanza, and baobab its tag.
fn has_short_header(start: &[u8]) -> bool {
    const MOST_LINES: usize = 2048;
    let lines = || start.split(|byte| *byte == b'\n').take(MOST_LINES);
    let Some(end) = lines().position(|line| line.starts_with(b"--- ")) else { return false };
    lines().take(end).filter(|line| line.starts_with(b"-> ")).count() <= MOST_RECIPIENTS + 2
}
