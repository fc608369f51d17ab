//! Cuts one input into chunks of whole lines, undoing gzip and byte order marks on the way.

use std::io::{self, Cursor, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use memchr::{memchr, memchr_iter, memrchr};

/// Small enough to stay in the processor's cache between reading and parsing.
const CHUNK_BYTES: u64 = 256 << 10;
/// An event holds at most two objects of 3 MiB, but for the list that a `deletecollection` returns.
pub const MAX_LINE_BYTES: usize = 16 << 20;
const GZIP_MAGIC: &[u8] = b"\x1f\x8b";

/// Whole lines. The last line of an input may lack its line feed.
#[derive(Debug, Default)]
pub struct Chunk {
    pub text: Vec<u8>,
    /// The number of the first line in `text`, from 1.
    pub first_line: u64,
    /// The line before `text` was longer than [`MAX_LINE_BYTES`], and is left out.
    pub follows_long_line: bool,
    /// The number of the input's last line that is not blank, if it is in `text`.
    pub last_line: Option<u64>,
}

impl Chunk {
    /// Each line with its line feed.
    pub fn lines(&self) -> impl Iterator<Item = &[u8]> {
        let ends = memchr_iter(b'\n', &self.text).map(|at| at + 1);
        let mut start = 0;
        ends.chain([self.text.len()]).map(move |end| &self.text[std::mem::replace(&mut start, end)..end])
    }
}

/// The text of one input.
pub struct Chunks {
    reader: Box<dyn Read + Send>,
    compressed: bool,
    /// The start of a line whose end has not been read yet.
    carried: Vec<u8>,
    lines: u64,
    ended: bool,
    /// The gzip stream broke off or is damaged. What came before that was read.
    pub damaged: bool,
}

impl Chunks {
    pub fn new(mut stored: impl Read + Send + 'static) -> io::Result<Self> {
        let mut magic = Vec::new();
        stored.by_ref().take(2).read_to_end(&mut magic)?;
        let compressed = magic == GZIP_MAGIC;
        let stored = Cursor::new(magic).chain(stored);
        let bytes: Box<dyn Read + Send> =
            if compressed { Box::new(MultiGzDecoder::new(stored)) } else { Box::new(stored) };
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
        Ok(Self {
            reader: Box::new(text),
            compressed,
            carried: Vec::new(),
            lines: 0,
            ended: false,
            damaged: false,
        })
    }

    pub fn ended(&self) -> bool {
        self.ended
    }

    /// How many whole lines have been read.
    pub fn lines(&self) -> u64 {
        self.lines
    }

    /// Replaces `chunk` with the next lines.
    pub fn fill(&mut self, chunk: &mut Chunk) -> io::Result<()> {
        let text = &mut chunk.text;
        text.clear();
        text.append(&mut self.carried);
        chunk.follows_long_line = false;
        let mut skipping = false;
        while !self.ended {
            let mut fresh = text.len();
            self.read_more(text)?;
            let line_end = memchr(b'\n', &text[fresh..]).map(|at| fresh + at);
            if skipping || line_end.unwrap_or(text.len()) > MAX_LINE_BYTES {
                self.lines += u64::from(!skipping);
                chunk.follows_long_line = true;
                skipping = line_end.is_none();
                text.drain(..line_end.map_or(text.len(), |end| end + 1));
                fresh = 0;
            }
            if line_end.is_some() && !self.ended {
                let whole = memrchr(b'\n', &text[fresh..]).map_or(0, |at| fresh + at + 1);
                self.carried.extend(text.drain(whole..));
                break;
            }
        }
        chunk.first_line = self.lines + 1;
        let feeds = |text: &[u8]| memchr_iter(b'\n', text).count() as u64;
        chunk.last_line = self.ended.then(|| self.lines + 1 + feeds(text.trim_ascii_end()));
        self.lines += feeds(text);
        Ok(())
    }

    fn read_more(&mut self, text: &mut Vec<u8>) -> io::Result<()> {
        match self.reader.by_ref().take(CHUNK_BYTES).read_to_end(text) {
            Ok(read) => self.ended = (read as u64) < CHUNK_BYTES,
            // Bundles copy logs that are still being written. Errors of the disk carry a code.
            Err(error) if self.compressed && error.raw_os_error().is_none() => {
                self.ended = true;
                self.damaged = true;
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }
}
