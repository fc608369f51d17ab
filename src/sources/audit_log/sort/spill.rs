//! The temporary file that holds what does not fit in memory while a log is sorted.
//!
//! It holds Secrets if the log does, so it has no name and is encrypted with a key that only this
//! process ever knows. It is made on first use: a small scan needs no disk.

use std::fs::File;
use std::io::{self, Read as _, Seek as _, SeekFrom, Write as _};
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use ring::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};

/// Where one block lies in the file.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    offset: u64,
    length: usize,
}

pub struct Spill {
    file: Mutex<Option<File>>,
    end: AtomicU64,
    key: LessSafeKey,
}

impl Spill {
    pub fn new() -> io::Result<Self> {
        let mut key = [0; 32];
        getrandom::fill(&mut key).map_err(failed)?;
        Ok(Self {
            file: Mutex::new(None),
            end: AtomicU64::new(0),
            key: LessSafeKey::new(UnboundKey::new(&AES_256_GCM, &key).map_err(failed)?),
        })
    }

    pub fn is_empty(&self) -> bool {
        self.end.load(Ordering::Relaxed) == 0
    }

    pub fn write(&self, block: &[u8]) -> io::Result<Extent> {
        let mut sealed = lz4_flex::block::compress_prepend_size(block);
        let length = sealed.len() + AES_256_GCM.tag_len();
        let offset = self.end.fetch_add(length as u64, Ordering::Relaxed);
        self.key.seal_in_place_append_tag(nonce(offset), Aad::empty(), &mut sealed).map_err(failed)?;
        self.at(offset, |file| file.write_all(&sealed))?;
        Ok(Extent { offset, length })
    }

    pub fn read(&self, extent: Extent) -> io::Result<Vec<u8>> {
        let mut sealed = vec![0; extent.length];
        self.at(extent.offset, |file| file.read_exact(&mut sealed))?;
        let packed =
            self.key.open_in_place(nonce(extent.offset), Aad::empty(), &mut sealed).map_err(failed)?;
        lz4_flex::block::decompress_size_prepended(packed).map_err(failed)
    }

    fn at(&self, offset: u64, act: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
        let mut slot = self.file.lock();
        let file = match &mut *slot {
            Some(file) => file,
            empty => empty.insert(tempfile::tempfile()?),
        };
        file.seek(SeekFrom::Start(offset))?;
        act(file)
    }
}

/// No two blocks share an offset, so no nonce is used twice.
fn nonce(offset: u64) -> Nonce {
    let mut bytes = [0; NONCE_LEN];
    bytes[..8].copy_from_slice(&offset.to_le_bytes());
    Nonce::assume_unique_for_key(bytes)
}

pub fn failed(error: impl std::fmt::Display) -> io::Error {
    io::Error::other(error.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_file_does_not_show_what_it_holds() {
        let spill = Spill::new().unwrap();
        let extent = spill.write(b"password: hunter2").unwrap();
        let mut stored = Vec::new();
        spill.at(0, |file| file.read_to_end(&mut stored).map(drop)).unwrap();
        assert_eq!(stored.len(), extent.length);
        assert_eq!(memchr::memmem::find(&stored, b"hunter2"), None);
        assert_eq!(spill.read(extent).unwrap(), b"password: hunter2");
    }
}
