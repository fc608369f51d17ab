//! Keeps the last known state of each object: in memory, or once it has rested, in the temporary file.

use std::io;

use foldhash::HashMap;
use hashlink::LinkedHashMap;

use super::known::Known;
use super::spill::{Extent, Spill, failed};

/// Beyond this, the objects that were written longest ago go to disk.
const BUDGET_BYTES: usize = 2 << 20;
/// Their index takes 25 MiB at this size. Further objects are forgotten.
const MAX_ON_DISK: usize = 900_000;

pub struct Objects<'a> {
    /// Least recently written first.
    recent: LinkedHashMap<u64, Known>,
    bytes: usize,
    on_disk: HashMap<u64, Extent>,
    spill: &'a Spill,
}

impl<'a> Objects<'a> {
    pub fn new(spill: &'a Spill) -> Self {
        Self { recent: LinkedHashMap::new(), bytes: 0, on_disk: HashMap::default(), spill }
    }

    pub fn take(&mut self, key: u64) -> io::Result<Option<Known>> {
        match self.on_disk.remove(&key) {
            Some(extent) => postcard::from_bytes(&self.spill.read(extent)?).map(Some).map_err(failed),
            None => Ok(self.recent.remove(&key).inspect(|known| self.bytes -= known.bytes())),
        }
    }

    pub fn forget(&mut self, key: u64) {
        self.on_disk.remove(&key);
        self.bytes -= self.recent.remove(&key).map_or(0, |known| known.bytes());
    }

    pub fn put(&mut self, key: u64, known: Known) -> io::Result<()> {
        self.forget(key);
        self.bytes += known.bytes();
        self.recent.insert(key, known);
        // The latest stays whatever its size, so that a scan of one large object needs no disk.
        while self.bytes > BUDGET_BYTES
            && self.recent.len() > 1
            && let Some((key, oldest)) = self.recent.pop_front()
        {
            self.bytes -= oldest.bytes();
            if self.on_disk.len() < MAX_ON_DISK {
                self.on_disk.insert(key, self.spill.write(&postcard::to_stdvec(&oldest).map_err(failed)?)?);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::audit_log::record::Object;

    fn text(key: u64) -> String {
        format!("\"{key:50000}\"")
    }

    #[test]
    fn past_the_budget_objects_come_back_whole_unless_they_were_forgotten() {
        let spill = Spill::new().unwrap();
        let mut objects = Objects::new(&spill);
        for key in 0..100 {
            let object = Some(Object {
                body: text(key).try_into().unwrap(),
                api_version: "v1".into(),
                version: Some(key),
                generation: None,
                terminating: false,
                partial: false,
            });
            let known =
                Known { uid: String::new(), microsecond: 0, version: Some(key), object, scaled_to: None };
            objects.put(key, known).unwrap();
            assert!(objects.bytes <= BUDGET_BYTES);
        }
        let forgotten = [1, 98];
        for key in forgotten {
            objects.forget(key);
        }
        for key in 0..100 {
            let kept = objects.take(key).unwrap().map(|known| known.object.unwrap().body.text().to_owned());
            assert_eq!(kept, (!forgotten.contains(&key)).then(|| text(key)));
        }
        assert_eq!((objects.bytes, objects.on_disk.len()), (0, 0));
    }
}
