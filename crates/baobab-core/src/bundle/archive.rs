//! The tar archive: the manifest, and then exactly the files that it lists.

use std::cell::Cell;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use tar::{EntryType, Header};

use super::content::Summing;
use super::envelope::{Plaintext, damaged, no_bundle};
use super::manifest::{self, Item, MOST_IN_MEMORY, Manifest, forbidden};
use super::states::{self, Mark};
use crate::error::Result;
use crate::interrupt::Interrupt;

/// Room for an entry's headers, and for the blanks at the archive's end.
const BETWEEN_FILES: u64 = 64 << 10;

pub fn write(to: impl Write, manifest: &Manifest, root: &Path, interrupt: &Interrupt) -> io::Result<()> {
    let header = |size: u64, executable: bool| {
        let mut header = Header::new_gnu();
        header.set_entry_type(EntryType::Regular);
        header.set_size(size);
        header.set_mode(if executable { 0o700 } else { 0o600 });
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(manifest.made.as_second().try_into().unwrap_or_default());
        header
    };
    let (mut archive, text) = (tar::Builder::new(to), serde_json::to_vec_pretty(manifest)?);
    if text.len() as u64 > MOST_IN_MEMORY {
        return Err(io::Error::other("its list of files would be too long to restore"));
    }
    archive.append_data(&mut header(text.len() as u64, false), manifest::NAME, &text[..])?;
    for item in &manifest.files {
        let mut content = Summing::new(fs_err::File::open(root.join(&item.path))?);
        let mut header = header(item.sum.size, item.executable);
        archive.append_data(&mut header, &item.path, (&mut content).take(item.sum.size))?;
        // The locks don't hold back an editor, or plain Terraform.
        if content.finish()? != item.sum {
            return Err(io::Error::other(format!("{} changed while it was read", item.path)));
        }
        interrupt.check().map_err(|_| io::Error::other("interrupted"))?;
    }
    archive.finish()
}

/// A bundle that has been read to its end, and found whole.
pub struct Bundle {
    pub file: PathBuf,
    pub manifest: Manifest,
    /// One for each of the manifest's files.
    entries: Vec<Entry>,
    plaintext: Plaintext,
}

struct Entry {
    offset: u64,
    mark: Option<Mark>,
}

/// tar reads an entry's long name into memory, however long it claims to be.
struct Rationed<'a, R> {
    inner: R,
    left: &'a Cell<u64>,
}

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        self.left.set(self.left.get().checked_sub(count as u64).ok_or(io::ErrorKind::InvalidData)?);
        Ok(count)
    }
}

/// Whether it begins as a bundle does, of whatever version.
pub fn is_bundle(plaintext: Plaintext) -> bool {
    let mut archive = tar::Archive::new(plaintext.take(BETWEEN_FILES));
    let first = archive.entries().ok().and_then(|mut entries| entries.next()?.ok());
    first.is_some_and(|first| *first.path_bytes() == *manifest::NAME.as_bytes())
}

impl Bundle {
    pub fn read(file: &Path, mut plaintext: Plaintext, interrupt: &Interrupt) -> Result<Self> {
        let (left, damaged) = (Cell::new(BETWEEN_FILES), |_: io::Error| damaged(file));
        // Whatever tar finds wrong after this is no fault of the first chunk's encryption.
        let is_blank = plaintext.read(&mut [0]).map_err(damaged)? == 0;
        if is_blank {
            return Err(no_bundle(file));
        }
        plaintext.rewind().map_err(damaged)?;

        let mut archive = tar::Archive::new(Rationed { inner: &mut plaintext, left: &left });
        let mut found = archive.entries().map_err(damaged)?;
        let first = found.next().and_then(io::Result::ok);
        let first = first.filter(|first| *first.path_bytes() == *manifest::NAME.as_bytes());
        let (mut first, mut text) = (first.ok_or_else(|| no_bundle(file))?, Vec::new());
        if first.size() > MOST_IN_MEMORY {
            return Err(manifest::too_large("its manifest is too long"));
        }
        left.set(first.size() + BETWEEN_FILES);
        first.read_to_end(&mut text).map_err(damaged)?;
        let manifest = Manifest::parse(&text)?.ok_or_else(|| no_bundle(file))?;

        let (mut entries, mut listed) = (Vec::new(), manifest.files.iter());
        for entry in found {
            let entry = entry.map_err(damaged)?;
            let path = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
            if entry.header().entry_type() != EntryType::Regular {
                return Err(forbidden(format!("{path:?} is a link, or else no plain file")));
            }
            let item = listed.next().filter(|item| item.path == path);
            let item = item.ok_or_else(|| forbidden(format!("{path:?} is not in its manifest, or out of turn")))?;
            left.set(item.sum.size + BETWEEN_FILES);
            entries.push(Entry { offset: entry.raw_file_position(), mark: verify(item, entry).map_err(damaged)? });
            interrupt.check()?;
        }
        if listed.next().is_some() {
            return Err(damaged(io::ErrorKind::UnexpectedEof.into()));
        }
        // age only notices a cut in its last chunk when it gets there.
        io::copy(&mut archive.into_inner(), &mut io::sink()).map_err(damaged)?;
        Ok(Self { file: file.into(), manifest, entries, plaintext })
    }

    /// Of the manifest's file at `index`, if that is a state.
    pub fn mark(&self, index: usize) -> Option<&Mark> {
        self.entries[index].mark.as_ref()
    }

    pub fn copy(&mut self, index: usize, to: &mut impl Write) -> io::Result<()> {
        let sum = &self.manifest.files[index].sum;
        self.plaintext.seek(SeekFrom::Start(self.entries[index].offset))?;
        let mut content = Summing::new((&mut self.plaintext).take(sum.size));
        io::copy(&mut content, to)?;
        if content.finish()? == *sum { Ok(()) } else { Err(io::Error::other("the bundle changed while it was read")) }
    }
}

fn verify(item: &Item, content: impl Read) -> io::Result<Option<Mark>> {
    let (mark, sum) = match item.kind.is_state() {
        true => states::read(content).map(|(mark, sum)| (Some(mark), sum))?,
        false => (None, Summing::new(content).finish()?),
    };
    if sum == item.sum { Ok(mark) } else { Err(io::ErrorKind::InvalidData.into()) }
}
