//! Plans any of the readers of files.

use std::sync::Arc;

use weir_connectors::files::{Buckets, Disk, FileReader, FileStore, Pattern};
use weir_crds::{
    Size,
    node::{Chunking, FileOptions, Mode, NodeKind, OnChange},
};
use weir_formats::Offset;
use weir_storage::{Bucket, Cloud};

use super::{
    reader::{Dealing, Planned, Raw, ReaderPlan},
    unit::Planner,
};

const MAX_CHUNK: u64 = 16 << 20;

/// `None` for a disk.
fn pattern(path: &str, cloud: Option<Cloud>) -> Result<Pattern, String> {
    match (cloud, Bucket::of(path), path.strip_prefix("file://").unwrap_or(path)) {
        (None, _, path) if path.contains("://") => {
            Err("is not on a disk; for a bucket use `readS3`, `readGcs` or `readAzure`".into())
        }
        (None, _, path) => Pattern::new(path),
        (_, Ok((bucket, key)), _) if cloud == Some(bucket.cloud) => Pattern::new(&format!("{bucket}/{key}")),
        (Some(cloud), ..) => Err(format!("must start with {}:// and a bucket's name", cloud.schemes()[0])),
    }
}

impl Planner<'_> {
    pub(super) fn file_reader(&mut self, node: usize) -> Option<Planned> {
        let (kind, field) = (&self.pipeline.spec.nodes[node].kind, self.options_of(node));
        let (mut options, access): (FileOptions, _) = (self.shared(node, |_| Ok(()))?, self.bucket_access(node)?);
        let cloud = match kind {
            NodeKind::ReadFiles(_) => None,
            NodeKind::ReadS3(_) => Some(Cloud::Amazon),
            NodeKind::ReadGcs(_) => Some(Cloud::Google),
            NodeKind::ReadAzure(_) => Some(Cloud::Azure),
            _ => options.paths.iter().find_map(|path| Some(Bucket::of(path).ok()?.0.cloud)),
        };
        if options.paths.is_empty() {
            self.faults.add(format!("{field}.paths"), "needs at least one path");
        }
        if !(1..=MAX_CHUNK).contains(&options.chunk_size.0) {
            self.faults.add(format!("{field}.chunkSize"), "must be from 1 to 16Mi");
        } else if options.chunking == Chunking::Disabled {
            options.chunk_size = Size(MAX_CHUNK);
        }
        let checked = |(index, path): (usize, &String)| {
            pattern(path, cloud)
                .map_err(|fault| self.faults.add(format!("{field}.paths[{index}]"), format!("`{path}` {fault}")))
                .ok()
        };
        let patterns: Vec<_> = options.paths.iter().enumerate().filter_map(checked).collect();
        let (source, mut decoder, columns) = self.file_decoder(node)?;
        if options.offset > 0 {
            if options.mode == Mode::Text && !self.takes_text(node) {
                self.faults.add(format!("{field}.offset"), "counts characters only in UTF-8 text; use `mode: binary`");
            }
            decoder = Arc::new(Offset {
                count: options.offset,
                is_in_characters: options.mode == Mode::Text,
                inner: decoder,
            });
        }
        let (is_endless, has_lines, raw) = (options.watch, self.takes_text(node), Some(Raw::File(decoder.clone())));
        let replaces = options.on_change == OnChange::Replace;
        let plan = ReaderPlan::endless(move |site| async move {
            let store: Box<dyn FileStore> = match cloud {
                None => Box::new(Disk { base: site.surroundings.folder.clone(), has_lines }),
                Some(_) => Box::new(Buckets::open(&patterns, &site.bucket(access), site.secrets())?),
            };
            Ok(FileReader::new(store, patterns, options, decoder))
        });
        let dealing = if replaces { Dealing::Never } else { Dealing::Anyhow };
        Some((source, columns, ReaderPlan { is_endless, dealing, raw, ..plan }))
    }
}
