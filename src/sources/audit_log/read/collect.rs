//! What one thread of the first pass does with a chunk: parses its entries, counts them, and sorts the writes.

use std::borrow::Cow;
use std::io;

use super::chunks::Chunk;
use super::counts::InputCounts;
use crate::engine::incarnation_key;
use crate::policy::Watch;
use crate::replay::Effect;
use crate::sources::audit_log::clusters::ClusterNames;
use crate::sources::audit_log::error::ScanError;
use crate::sources::audit_log::logged_write::{LogPosition, LoggedWrite};
use crate::sources::audit_log::parse::event::{AuditEvent, Parsed};
use crate::sources::audit_log::parse::{self, writes};
use crate::sources::audit_log::sort::last_writes::{WriteTime, WriteTimes};
use crate::sources::audit_log::sort::merge::{SortedRun, Sorter};
use crate::sources::audit_log::sort::spill::Spill;

/// What has been sorted.
#[derive(Default)]
pub struct SortedRuns {
    pub writes: Vec<SortedRun<LogPosition>>,
    /// When each object was written.
    pub write_times: Vec<SortedRun<WriteTime>>,
    /// When each resourceVersion was named by a PUT whose response is not logged.
    pub put_times: Vec<SortedRun<WriteTime>>,
}

pub struct Collector<'a> {
    watch: &'a Watch,
    clusters: &'a ClusterNames,
    writes: Sorter<'a, LogPosition>,
    write_times: WriteTimes<'a>,
    put_times: WriteTimes<'a>,
}

impl<'a> Collector<'a> {
    pub fn new(watch: &'a Watch, clusters: &'a ClusterNames, spill: &'a Spill, sort_bytes: usize) -> Self {
        let (write_times, put_times) = (WriteTimes::new(spill), WriteTimes::new(spill));
        Self { watch, clusters, writes: Sorter::new(spill, sort_bytes), write_times, put_times }
    }

    pub fn collect(&mut self, input: usize, chunk: &Chunk) -> Result<InputCounts, ScanError> {
        let mut counts = InputCounts::default();
        for entry in &chunk.entries {
            let offset = chunk.offset + entry.range.start as u64;
            parse::entry(entry, &chunk.text, &mut |parsed, cluster| {
                match parsed {
                    Parsed::Damaged => counts.skipped.damaged.note(entry.line),
                    Parsed::TooLong => counts.skipped.too_long.note(entry.line),
                    Parsed::OtherService => counts.other_services += 1,
                    Parsed::Other(logged) => counts.event(logged),
                    Parsed::Noise(logged) => {
                        counts.event(logged);
                        counts.writes += 1;
                    }
                    Parsed::Write(event) => self.write(event, cluster, (input, offset), &mut counts)?,
                }
                Ok(())
            })?;
        }
        Ok(counts)
    }

    pub fn finish(self) -> io::Result<SortedRuns> {
        let (write_times, put_times) = (self.write_times.finish()?, self.put_times.finish()?);
        Ok(SortedRuns { writes: self.writes.finish()?, write_times, put_times })
    }

    fn write(
        &mut self,
        event: &AuditEvent<'_>,
        cluster: Option<&str>,
        (input, offset): (usize, u64),
        counts: &mut InputCounts,
    ) -> Result<(), ScanError> {
        counts.event(event.time());
        counts.writes += 1;
        let cluster = self.clusters.id(event.cluster.as_deref().or(cluster))?;
        for logged in writes::of(event, cluster, self.watch) {
            let write = &logged.write;
            let watched = self.watch.covers_namespace(&write.namespace);
            if watched {
                counts.cut_short += u64::from(event.lost_response());
            } else {
                counts.leave_out(&write.namespace);
            }
            // An APIService may point to a Service in any namespace.
            if watched || write.adds_or_removes_service() {
                let position = LogPosition { microsecond: write.microsecond, input, offset };
                self.sort(position, &logged).map_err(ScanError::Sort)?;
            }
        }
        Ok(())
    }

    fn sort(&mut self, position: LogPosition, logged: &LoggedWrite<Cow<'_, str>>) -> io::Result<()> {
        let (write, microsecond) = (&logged.write, position.microsecond);
        self.writes.push(position, logged)?;
        // Who deleted a Service is asked whenever something is found to point to it.
        let matters_later = write.adds_or_removes_service() && write.effect == Effect::Deleted;
        let object = write.object_key();
        self.write_times.note(logged.object_key(), if matters_later { i64::MAX } else { microsecond })?;
        if write.object.is_some() {
            self.write_times.note((logged.cluster, incarnation_key(object, &write.uid)), microsecond)?;
        }
        logged.unlogged_put_key().map_or(Ok(()), |version| self.put_times.note(version, microsecond))
    }
}
