//! Judges a roll's `expect` against the drained term.

use globset::GlobBuilder;
use weir_crds::{Expect, Term};

/// Why the term does not meet the expectation, if it does not.
pub fn shortfall(expect: &Expect, term: &Term, files: &[String]) -> Option<String> {
    let rows = term.rows_read.saturating_sub(term.rows_rejected);
    if let Some(wanted) = expect.min_rows.filter(|wanted| rows < *wanted) {
        return Some(format!("term {} has {rows} rows, and expect.minRows is {wanted}", term.id));
    }
    let missing = expect.paths.iter().find(|pattern| !any_match(pattern, files))?;
    Some(format!("term {} has read no file that matches `{missing}`", term.id))
}

/// A pattern matches a whole path, or what follows any of its slashes.
fn any_match(pattern: &str, files: &[String]) -> bool {
    let pattern = pattern.trim_start_matches("./");
    let glob = GlobBuilder::new(pattern).literal_separator(true).build().ok().map(|glob| glob.compile_matcher());
    let matches = |end: &str| end == pattern || glob.as_ref().is_some_and(|glob| glob.is_match(end));
    files.iter().any(|file| matches(file) || file.match_indices('/').any(|(at, _)| matches(&file[at + 1..])))
}
