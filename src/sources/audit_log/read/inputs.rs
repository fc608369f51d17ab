//! Turns the paths that the user gave into the list of files to read.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::sources::audit_log::error::ScanError;

const STANDARD_INPUT: &str = "-";

/// One file, or standard input.
#[derive(Debug)]
pub struct Input {
    path: PathBuf,
    /// The user named it. A file that was only found in a folder may be anything.
    pub named: bool,
    /// Its size as stored. A pipe has none.
    pub size: Option<u64>,
}

impl Input {
    pub fn name(&self) -> String {
        if self.is_standard_input() { "standard input".to_owned() } else { self.path.display().to_string() }
    }

    /// Whether this is `path`, or a file in that folder.
    pub fn lies_in(&self, path: &Path) -> bool {
        self.path.starts_with(path)
    }

    pub fn is_standard_input(&self) -> bool {
        self.path == Path::new(STANDARD_INPUT)
    }

    /// macOS leaves these binary files in the folders that it shows or packs.
    pub fn is_finder_file(&self) -> bool {
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        name == ".DS_Store" || name.starts_with("._")
    }

    /// Whether there is reason to expect events in it.
    pub fn is_expected_log(&self) -> bool {
        self.named || is_named_like_log(&self.path)
    }

    pub fn open(&self) -> io::Result<Box<dyn Read + Send>> {
        Ok(if self.is_standard_input() { Box::new(io::stdin()) } else { Box::new(File::open(&self.path)?) })
    }

    pub fn unreadable(&self, source: io::Error) -> ScanError {
        let name = self.name();
        ScanError::Read { name, source }
    }
}

/// Lists every file once, with the contents of folders in the order of their names.
/// Beside them it names what lies in those folders and is no file: pipes, sockets and dead links.
pub fn list(paths: &[PathBuf]) -> Result<(Vec<Input>, Vec<String>), ScanError> {
    let (mut inputs, mut not_files) = (Vec::new(), Vec::new());
    for path in paths {
        let mut input = Input { path: path.clone(), named: true, size: None };
        if !input.is_standard_input() {
            let metadata = fs::metadata(path).map_err(|error| input.unreadable(error))?;
            if metadata.is_dir() {
                inputs.extend(files_in(path, &mut not_files).map_err(|error| input.unreadable(error))?);
                continue;
            }
            input.size = metadata.is_file().then_some(metadata.len());
        }
        inputs.push(input);
    }
    let mut seen = HashSet::new();
    inputs.retain(|input| seen.insert(input.path.clone()));
    Ok((inputs, not_files))
}

fn is_named_like_log(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.contains("audit") && name.contains(".log")
}

/// A link that leads nowhere, and does not seem to have led to a log.
fn is_idle_link(path: &Path) -> bool {
    path.is_symlink() && !path.exists() && !is_named_like_log(path)
}

fn files_in(folder: &Path, not_files: &mut Vec<String>) -> io::Result<Vec<Input>> {
    let mut files = Vec::new();
    for entry in WalkDir::new(folder).follow_links(true).sort_by_file_name() {
        let path = match entry {
            Ok(entry) => entry.into_path(),
            // What the link leads back to is being read already.
            Err(error) if error.loop_ancestor().is_some() => continue,
            Err(error) if error.path().is_some_and(is_idle_link) => {
                error.path().map(Path::to_owned).unwrap_or_default()
            }
            Err(error) => return Err(error.into()),
        };
        if path.is_file() {
            files.push(Input { size: Some(fs::metadata(&path)?.len()), named: false, path });
        } else if !path.is_dir() {
            not_files.push(path.display().to_string());
        }
    }
    Ok(files)
}
