//! Cuts one input into chunks of whole events, undoing gzip and byte order marks on the way.

use std::io::{self, Cursor, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use super::diagnosis::InputDiagnosis;
use crate::sources::audit_log::find::EventFinder;
use crate::sources::audit_log::find::entry::{LogEntry, SkippedText};

/// Small enough to stay in the processor's cache between reading and parsing.
const CHUNK_BYTES: usize = 256 << 10;
const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
/// CloudWatch compresses what it sends to Firehose, which may compress it again.
const MAX_GZIP_LAYERS: usize = 2;

/// A piece of an input, with the events that were found in it.
#[derive(Default)]
pub struct Chunk {
    pub text: Vec<u8>,
    /// How much text came before this.
    pub offset: u64,
    pub entries: Vec<LogEntry>,
}

/// The text of one input.
pub struct Chunks {
    reader: Box<dyn Read + Send>,
    compressed: bool,
    finder: EventFinder,
    /// The start of an event, or of its wrapper, whose end has not been read yet.
    carried: Vec<u8>,
    offset: u64,
    pub ended: bool,
    /// The gzip stream broke off or is damaged. What came before that was read.
    pub broken_gzip: bool,
    /// What the input seems to be, from how it begins.
    pub diagnosis: Option<InputDiagnosis>,
}

impl Chunks {
    pub fn new(stored: impl Read + Send + 'static) -> io::Result<Self> {
        let (mut bytes, mut compressed): (Box<dyn Read + Send>, _) = (Box::new(stored), false);
        let mut broken_gzip = false;
        for _ in 0..MAX_GZIP_LAYERS {
            let mut magic = Vec::new();
            broken_gzip |= is_broken_gzip(bytes.by_ref().take(2).read_to_end(&mut magic), compressed)?;
            let is_gzip = magic == GZIP_MAGIC;
            bytes = Box::new(Cursor::new(magic).chain(bytes));
            if !is_gzip {
                break;
            }
            (bytes, compressed) = (Box::new(MultiGzDecoder::new(bytes)), true);
        }
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
        Ok(Self {
            reader: Box::new(text),
            compressed,
            finder: EventFinder::new(),
            carried: Vec::new(),
            offset: 0,
            ended: broken_gzip,
            broken_gzip,
            diagnosis: None,
        })
    }

    /// The text so far that was not taken for an event.
    pub fn skipped(&self) -> SkippedText {
        self.finder.skipped
    }

    /// Replaces `chunk` with the next one.
    pub fn fill(&mut self, chunk: &mut Chunk) -> io::Result<()> {
        let text = &mut chunk.text;
        text.clear();
        text.append(&mut self.carried);
        chunk.entries.clear();
        let mut finished = 0;
        while finished == 0 && !self.ended {
            // An unfinished event is searched again from its start, so each try doubles the text.
            let wanted = CHUNK_BYTES.max(text.len() - self.finder.searched());
            let read = self.reader.by_ref().take(wanted as u64).read_to_end(text);
            self.ended = !read.as_ref().is_ok_and(|read| *read == wanted);
            self.broken_gzip = is_broken_gzip(read, self.compressed)?;
            if self.diagnosis.is_none() {
                self.diagnosis = InputDiagnosis::of(text);
                if self.diagnosis.is_some_and(|it| it.is_container) {
                    self.ended = true;
                    return Ok(());
                }
            }
            self.finder.search(text, self.ended);
            finished = if self.ended { text.len() } else { self.finder.finished_bytes() };
        }
        chunk.entries.extend(self.finder.release(finished));
        self.carried.extend_from_slice(&text[finished..]);
        chunk.offset = self.offset;
        self.offset += finished as u64;
        Ok(())
    }
}

/// Bundles copy logs that are still being written, so broken gzip is no error. Errors of the disk carry a code.
fn is_broken_gzip(read: io::Result<usize>, compressed: bool) -> io::Result<bool> {
    match read {
        Err(error) if compressed && error.raw_os_error().is_none() => Ok(true),
        read => read.map(|_| false),
    }
}
