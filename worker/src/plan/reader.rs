use weir_connectors::files::Pattern;
use weir_crds::{
    Diagnostics,
    node::{FileOptions, NodeKind, ReadS3},
};
use weir_storage::{S3Access, split_s3_url};

use super::checks::check_access;

const MAX_CHUNK: u64 = 16 << 20;

#[derive(Clone)]
pub struct ReaderPlan {
    pub origin: Origin,
    pub patterns: Vec<Pattern>,
    pub options: FileOptions,
}

#[derive(Clone)]
pub enum Origin {
    Disk,
    S3(S3Access),
}

impl ReaderPlan {
    /// `field` is the path of the node's options.
    pub(super) fn new(node: &NodeKind, field: &str, faults: &mut Diagnostics) -> Option<Self> {
        let (options, origin) = match node {
            NodeKind::ReadFiles(node) => (node.files(), Origin::Disk),
            NodeKind::ReadS3(node) => {
                let ReadS3 { endpoint, region, secret_ref, profile, workload_identity, .. } = node.clone();
                let access = S3Access { endpoint, region, secret_ref, profile, workload_identity };
                check_access(&access, field, faults);
                (node.files(), Origin::S3(access))
            }
            _ => return None,
        };
        if options.paths.is_empty() {
            faults.add(format!("{field}.paths"), "needs at least one path");
        }
        if !(1..=MAX_CHUNK).contains(&options.chunk_size.0) {
            faults.add(format!("{field}.chunkSize"), "must be from 1 to 16Mi");
        }
        let pattern = |(index, path): (usize, &String)| {
            let faulty = |fault| faults.add(format!("{field}.paths[{index}]"), format!("`{path}` {fault}"));
            origin.pattern(path).map_err(faulty).ok()
        };
        let patterns = options.paths.iter().enumerate().filter_map(pattern).collect();
        Some(Self { origin, patterns, options })
    }

    /// True if the reader never ends by itself.
    pub fn is_endless(&self) -> bool {
        self.options.watch
    }
}

impl Origin {
    fn pattern(&self, path: &str) -> Result<Pattern, String> {
        match (self, path.strip_prefix("file://").unwrap_or(path)) {
            (Self::Disk, path) if path.contains("://") => Err("is not on a disk; for a bucket use `readS3`".into()),
            (Self::Disk, path) => Pattern::new(path),
            (Self::S3(_), _) => {
                split_s3_url(path).and_then(|(bucket, key)| Pattern::new(&format!("s3://{bucket}/{key}")))
            }
        }
    }
}
