use globset::{GlobBuilder, GlobMatcher};

/// A path or glob, split into the folder to look in and what to look for there.
#[derive(Clone, Debug)]
pub struct Pattern {
    pub text: String,
    /// What precedes the first wildcard's part; empty, or ending in a slash.
    pub folder: String,
    pub rest: String,
    glob: GlobMatcher,
}

impl Pattern {
    pub fn new(text: &str) -> Result<Self, String> {
        if text.trim().is_empty() {
            return Err("is empty".into());
        }
        let wildcard = text.find(['*', '?', '[', '{']).unwrap_or(text.len());
        let (folder, rest) = text.split_at(text[..wildcard].rfind('/').map_or(0, |slash| slash + 1));
        let rest = if rest.is_empty() { "*" } else { rest };
        let glob = GlobBuilder::new(rest).literal_separator(true).build();
        let glob = glob.map_err(|error| format!("is not a valid glob: {}", error.kind()))?.compile_matcher();
        Ok(Self { text: text.into(), folder: folder.into(), rest: rest.into(), glob })
    }

    /// How many levels below the folder a match can be; `None` for any number.
    pub fn depth(&self) -> Option<usize> {
        (!self.rest.contains("**")).then(|| self.rest.split('/').count())
    }

    pub fn is_literal(&self) -> bool {
        !self.rest.contains(['*', '?', '[', '{'])
    }

    /// `name` is relative to the folder.
    pub fn matches(&self, name: &str) -> bool {
        name == self.rest || (self.glob.is_match(name) && name.split('/').all(|part| self.sees(part)))
    }

    /// Wildcards skip the names that uploads have while they are in progress, unless the pattern asks for them.
    pub fn sees(&self, name: &str) -> bool {
        const DRAFTS: [&str; 6] = [".part", ".partial", ".filepart", ".tmp", ".crdownload", "._COPYING_"];
        (!name.starts_with('.') || self.rest.split('/').any(|part| part.starts_with('.')))
            && DRAFTS.iter().all(|ending| !name.ends_with(ending) || self.rest.contains(ending))
    }
}
